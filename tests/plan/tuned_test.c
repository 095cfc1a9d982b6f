// The tuned plan gives the reference's results, and takes the steps that one would write by hand.
#include "tests/harness.h"

#include "passes/transform/gradients/backward.h"
#include "plan/cpu/nest/nest.h"
#include "plan/plan.h"
#include "runtime/executor.h"

#include <math.h>
#include <string.h>

typedef struct {
  const char *name, *inputs, *body;
  // The fused kernels of each run, with "*" for the steps of a group of contractions. Null if any
  // do.
  const char *steps;
  Optimizer optimizer; // With one, it is a training step.
  bool backward;
} Case;

#define IMAGE "x: f32[2, 16, 9, 7]"
#define HEADS "q: f32[2, 3, 37, 20], k: f32[2, 3, 45, 20], v: f32[2, 3, 45, 17]"
#define POINTWISE "conv2d(x, 24, 1)"
#define POOLED "|> mean([2, 3])"
#define DISTANCE(rows, columns)                                                                    \
  "(arange(" #columns ") - reshape(arange(" #rows "), [" #rows ", 1]))"
// Equal addends all round the same way, so that a long running sum of them drifts.
#define EQUAL "minimum(abs(x) + 1, 0.1)"

static const Case cases[] = {
    // Simplifying and epilogues.
    {"batch norm folds", IMAGE, "return " POINTWISE " |> batch_norm() |> relu() " POOLED,
     .steps = "* reduce"},
    {"a large filter keeps its scale apart", "x: f32[1, 40, 2, 2]",
     "return " POINTWISE " |> batch_norm() |> silu() " POOLED, .steps = "* reduce"},
    {"a residual joins the epilogue", IMAGE, "return relu(" POINTWISE " + " POINTWISE ") " POOLED,
     .steps = "* * reduce"},
    {"a result with two users ends the epilogue", IMAGE,
     "y = " POINTWISE "; return exp(y) " POOLED ", y " POOLED, .steps = "* reduce reduce"},
    {"padding joins the convolution", IMAGE, "return pad(x, [1, 2, 0, 1]) |> conv2d(8, 2) " POOLED,
     .steps = "* reduce"},
    {"maps pass a reshape", "x: f32[6, 20]",
     "return linear(x, 12) |> reshape([2, 3, 12]) |> gelu()", .steps = "*"},
    {"maps pass a permutation", "x: f32[1, 5, 7, 8]",
     "y = linear(x, 8) |> permute([0, 3, 1, 2]); return (y * weight([8, 1, 1]) + permute(x, [0, 3, "
     "1, 2])) " POOLED,
     .steps = "* reduce"},
    {"a broadcast may not pass a reshape", "x: f32[4, 12], y: f32[3]",
     "return reshape(linear(x, 12), [4, 4, 3]) + y", .steps = "* map"},
    {"powers", "x: f32[70]", "y = abs(x) + 1; return x ** 2 + x ** 3 - y ** -4 + y ** 0.5 + y ** x",
     .steps = "map"},
    {"a rounded quotient stays exact", "x: f32[200]",
     "return (cast(cast(x * 100, 'i32'), 'f32') * 41) // 41", .steps = NULL},
    {"a compared quotient stays exact", "x: f32[200]", "return cast(x > 0, 'f32') * 41 / 41 >= 1",
     .steps = "map"},
    {"a long chain is cut", "x: f32[33]",
     "y = linear(x, 9); for i in range(70) { y = tanh(y) + weight([9]) * y }; return y",
     .steps = NULL},

    {"long rows are read in streams", "x: f32[9, 40001]", "return log_softmax(x), argmax(x, 1)",
     .steps = NULL},
    {"a gate moves to the filter", "x: f32[1, 8, 20, 20], g: f32[1, 8, 1, 1]",
     "return conv2d(x * g, 4, 3, padding=1) " POOLED, .steps = "map * reduce"},
    {"one token of a sequence", "x: f32[2, 40, 32]",
     "y = x + multi_head_attention(layer_norm(x), 2); return (y + linear(gelu(y), 32))[:, 3]",
     .steps = NULL},
    {"two bands of one value", "x: f32[20, 9]",
     "y = exp(linear(x, 7)); return relu(y)[2:4] * 2, sum(y, 1)[8:5:-1]", .steps = NULL},

    // Layouts.
    {"parts are written into a concat", IMAGE,
     "a = " POINTWISE "; b = concat([a, relu(conv2d(a, 5, 1))], 1); return concat([a, conv2d(b, 3, "
     "1)], 1) " POOLED,
     .steps = NULL},
    {"growing concats share a buffer", "x: f32[5, 8]",
     "a = linear(x, 8); b = linear(a, 8); c = linear(concat([a, b], 1), 8); return concat([a, b, "
     "c], 1)",
     .steps = "* * *"},
    {"one part twice", "x: f32[5, 3]", "y = exp(x); return concat([y, weight([5, 2]), y], 1), y",
     .steps = NULL},
    {"an image leaves row-major", IMAGE, "return " POINTWISE, .steps = "* copy"},
    {"a channel shuffle", IMAGE,
     "return " POINTWISE
     " |> reshape([2, 2, 12, 9, 7]) |> transpose(1, 2) |> reshape([2, 24, 9, 7])",
     .steps = NULL},
    {"transposes", "x: f32[37, 70], y: i64[3, 9, 5]",
     "return transpose(x, 0, 1), permute(y, [2, 0, 1])", .steps = "copy copy"},
    {"an input is an output twice", "x: f32[3]", "return a=x, b=x, c=ones([2])", .steps = NULL},
    {"slices backwards", "x: f32[6, 41]", "return x[::-2, ::-1] * x[1::2]", .steps = "map"},
    {"padding along the vector", "x: f32[3, 21], y: u8[3, 21]",
     "return pad(x, [2, 3, 1, 0], value=4) * 2, pad(y, [1, 1])", .steps = NULL},
    {"padding on five axes", "x: f32[2, 2, 2, 2, 2]",
     "return pad(x, [1, 0, 1, 0, 1, 0, 1, 0, 1, 0]) + 1", .steps = NULL},
    {"empty tensors", "x: f32[4, 6]", "return concat([x[:0] * 2, x]), sum(x[:0], 0)",
     .steps = NULL},

    // Nests.
    {"softmax along the vector", "x: f32[7, 133]", "return softmax(x * 30)", .steps = "reduce"},
    {"softmax across the vector", "x: f32[7, 133]", "return softmax(x, 0)", .steps = "reduce"},
    {"a norm written out", "x: f32[5, 3, 50]",
     "d = x - mean(x, -1, true); return d / sqrt(mean(d ** 2, -1, true) + 1e-5) * weight([50])",
     .steps = "reduce"},
    {"a norm between permutations", IMAGE,
     "return " POINTWISE " |> permute([0, 2, 3, 1]) |> layer_norm() |> linear(8)",
     .steps = "* reduce *"},
    {"reductions over different axes", "x: f32[9, 9]",
     "y = exp(x); return y - sum(y, 0) * sum(y, 1)", .steps = NULL},
    {"a long sum is split", "x: f32[4000, 50]", "return sum(abs(x))",
     .steps = "reduce reduce reduce"},
    {"long passes are split", "x: f32[4200, 41]",
     "y = exp(pad(x, [0, 0, 1, 1])); return y, softmax(y, 0), amax(y, 0)", .steps = NULL},
    {"equal addends down many columns", "x: f32[19997, 300]", "return sum(" EQUAL ", 0)",
     .steps = "reduce"},
    {"equal addends along a prime length", "x: f32[3000017]", "return sum(" EQUAL ")",
     .steps = "reduce"},
    {"equal addends in streams", "x: f32[9, 1000003]", "return sum(" EQUAL ", 1)",
     .steps = "reduce"},
    {"equal addends on two axes", "x: f32[211, 2, 101, 48]", "return sum(" EQUAL ", [0, 2])",
     .steps = "reduce"},
    {"equal addends in a flat product", "x: f32[2, 50021]", "return " EQUAL " @ ones([50021, 5])",
     .steps = NULL},
    {"equal addends in a tall product", "x: f32[40, 50021]", "return " EQUAL " @ ones([50021, 20])",
     .steps = NULL},
    {"equal addends in a filter's gradient", "x: f32[2, 8, 40003]",
     "return conv1d(" EQUAL ", 8, 3) * 0.1", .backward = true},
    {"a result beyond the caches", "x: f32[700, 500]", "return relu(x)", .steps = "map"},
    {"many tasks", "x: f32[3, 70001], y: f32[70001]", "return x * y + 1", .steps = "map"},
    {"first extremes", "x: f32[19, 35]",
     "y = cast(x * 4, 'i32'); return argmax(y, 1), argmin(x, 0)", .steps = NULL},
    {"pools of a row-major image", "x: f32[1, 2, 23, 37]",
     "return max_pool2d(x, 3, 2, 1), avg_pool2d(x, 3, 1, 1)", .steps = "reduce reduce"},
    {"pools of a channels-last image", IMAGE,
     "return " POINTWISE " |> max_pool2d(3, 2, 1) |> conv2d(4, 1) " POOLED,
     .steps = "* reduce * reduce"},
    {"an embedding joins its norm", "ids: i64[9]", "return embedding(ids, 30, 43) |> layer_norm()",
     .steps = "reduce"},
    {"a gather along the vector", "x: f32[4, 30], i: i64[4, 19]", "return gather(x, 1, i) * 2",
     .steps = "gather"},
    {"a plain step reads a view", "x: f32[9, 4]", "a, b = topk(transpose(x, 0, 1), 3); return a, b",
     .steps = NULL},
    {"doubles and bools", "x: f64[3, 13]", "return tanh(x @ transpose(x, 0, 1)), amax(x > 0, 0)",
     .steps = NULL},

    // Attention.
    {"attention", HEADS, "return attention(q, k, v)", .steps = "attention"},
    {"causal attention", HEADS, "return attention(q, k, v, causal=true)", .steps = "attention"},
    {"causal from the last key", HEADS, "return attention(q, k, v, causal='lower_right')",
     .steps = "attention"},
    {"a mask of keys", HEADS ", m: f32[2, 1, 1, 45]", "return attention(q, k, v, m)",
     .steps = "attention"},
    {"a mask of pairs", HEADS ", m: bool[37, 45]", "return attention(q, k, v, m)", .steps = NULL},
    {"attention written out", HEADS,
     "w = softmax(tanh(q @ transpose(k, 2, 3)) / 3); return where(w != w, 0, w) @ v",
     .steps = "attention"},
    {"scaled queries and keys", HEADS,
     "return softmax((q * 0.5) @ (transpose(k, 2, 3) * 0.25)) @ v", .steps = "attention"},
    {"keys in several blocks", "q: f32[1, 1, 700, 16], k: f32[1, 1, 700, 16]",
     "return attention(q * 9, k, k, causal=true)", .steps = "attention"},
    {"equal values of many keys", "q: f32[1, 1, 16, 16], x: f32[1, 1, 50000, 16]",
     "return attention(q, " EQUAL ", " EQUAL ")", .steps = NULL},
    {"grouped heads", "q: f32[1, 6, 20, 16], k: f32[1, 2, 30, 16]",
     "return attention(q, k, k, causal=true)", .steps = "attention"},
    {"heads split and join for nothing", "x: f32[2, 19, 32]", "return multi_head_attention(x, 2)",
     .steps = "* * * attention *"},
    {"transposed queries", "q: f32[2, 16, 20]", "t = transpose(q, 1, 2); return attention(t, t, t)",
     .steps = "copy attention"},
    {"weights that are also an output", HEADS,
     "w = softmax(q @ transpose(k, 2, 3)); return w @ v, w", .steps = "* reduce *"},

    // Masks that are computed where they are read.
    {"a causal mask and one of keys", HEADS ", m: bool[2, 1, 1, 45]",
     "return attention(q, k, v, m, causal=true)", .steps = "attention reduce map"},
    {"small causal heads", "q: f32[2, 2, 19, 3], k: f32[2, 2, 23, 3]",
     "return attention(q, k, k, causal='lower_right')", .steps = "* reduce *"},
    {"gradients of causal attention", "q: f32[1, 4, 21, 16], k: f32[1, 2, 21, 16]",
     "return attention(linear(q, 16), linear(k, 16, bias=false), k, causal=true) ** 2",
     .backward = true},
    {"a window with a slope for each head", HEADS,
     "d = " DISTANCE(37,
                     45) "; s = q @ transpose(k, 2, 3) - cast(abs(d), 'f32') * weight([3, 1, 1])\n"
                         "return softmax(where(abs(d) < 9, s, -1e30)) @ v",
     .steps = "attention"},
    {"a mask through views", "x: f32[2, 12, 20]",
     "m = " DISTANCE(41, 13) " > 2; return where(transpose(m, 0, 1)[1:, ::-2][:, 1:], x, 0)",
     .steps = "map"},
    {"a mask that a product reads is stored", "x: f32[9, 7]",
     "m = cast(" DISTANCE(9, 9) " <= 0, 'f32'); return m @ x, m * sum(x)", .steps = NULL},
    {"a mask reads a weight that is updated", "x: f32[6, 5]",
     "return (x * (cast(arange(5), 'f32') * weight([6, 1]))) ** 2", .optimizer = OPTIMIZER_SGD},

    // Training.
    {"relu saves nothing", "x: f32[9, 50]", "return sum(relu(x))", .steps = "reduce map",
     .backward = true},
    {"a mask is computed again", "x: f32[9, 50]", "return sum(x * (x > 0))", .steps = "reduce map",
     .backward = true},
    {"gradients of windows and slices", "x: f32[2, 9, 11, 10]",
     "return avg_pool2d(x, 3, 2, 1) ** 2, max_pool2d(x, 3, 2, 1) ** 2, x[:, 1::2, :, 3:] ** 2",
     .backward = true},
    {"gradients of lookups", "ids: i64[2, 9]", "return embedding(ids, 5, 11) ** 2",
     .backward = true},
    {"a step with batch norm", IMAGE,
     "return conv2d(x, 24, 1, bias=false) |> batch_norm() |> relu() |> max_pool2d(2) |> flatten() "
     "|> linear(3)",
     .optimizer = OPTIMIZER_MOMENTUM},
    {"a weight that is used three times", "x: f32[4, 20]",
     "w = weight([20, 20]); for i in range(3) { x = tanh(x @ transpose(w, 0, 1)) }; return x",
     .optimizer = OPTIMIZER_SGD},
    {"a step of Adam", "x: f32[4, 6]", "return linear(x, 5) |> layer_norm() |> gelu()",
     .optimizer = OPTIMIZER_ADAM},
};

static const Graph *graph_of(const Case *row) {
  bool training = row->backward || row->optimizer != OPTIMIZER_NONE;
  const Graph *model = test_graph(
      string_format(test_arena(), "net model(%s) {\n%s\n}\n", row->inputs, row->body), training);
  if (!training) {
    return model;
  }
  BackwardRequest request = {.optimizer = row->optimizer, .learning_rate = 1e-3};
  const Backward *backward =
      backward_build(test_arena(), model, &request, test_diags(), test_limits());
  assert_non_null(backward);
  return backward->graph;
}

static const char *steps_text(const Plan *plan) {
  Text text = text_new(test_arena());
  const Group *contractions = NULL;
  for (int i = 0; i < plan->steps.count; i++) {
    const Step *step = &plan->steps.items[i];
    bool contracts = false;
    for (int k = 0; k < plan->steps.count; k++) {
      const Step *other = &plan->steps.items[k];
      contracts |= other->group == step->group && other->kernel->family == KERNEL_CONTRACTION;
    }
    if (step->group != contractions) {
      text_printf(&text, "%s%s", i > 0 ? " " : "", contracts ? "*" : step->kernel->name);
    }
    contractions = contracts ? step->group : NULL;
  }
  return text.bytes;
}

static void takes_the_expected_steps(void **state) {
  const Case *row = *state;
  Cpu cpu;
  assert_true(cpu_named("znver3", &cpu, test_diags()));
  cpu.threads = 2;
  const Plan *plan =
      plan_graph(test_arena(), graph_of(row), &target_cpu, &cpu, test_diags(), test_limits());
  assert_non_null(plan);
  if (row->steps) {
    assert_string_equal(steps_text(plan), row->steps);
  }
}

// Twice, so that a training step also shows what it did to the weights.
static Executor *run(Arena *arena, const Device *device, const Graph *graph, const Plan *plan,
                     const Graph *decomposed) {
  Diags *diags = test_diags();
  Weights *weights = weights_open(arena, graph, NULL, 1, diags, test_limits());
  Executor *executor =
      executor_new(arena, device, plan, weights, EXECUTE_FAST, diags, test_limits());
  assert_string_equal(test_messages(diags), "");
  for (int i = 0; i < graph->inputs.count; i++) {
    input_fill_random(decomposed, i, 1, plan->inputs.items[i].dtype, executor_input(executor, i));
  }
  assert_true(executor_run(executor, diags) && executor_run(executor, diags));
  return executor;
}

static void assert_close(const Placed *output, const void *plain, const void *tuned) {
  double largest = 0;
  for (int64_t i = 0; i < placed_elements(output); i++) {
    largest = fmax(largest, fabs(element_as_real(output->dtype, plain, i)));
  }
  for (int64_t i = 0; i < placed_elements(output); i++) {
    double expected = element_as_real(output->dtype, plain, i);
    double actual = element_as_real(output->dtype, tuned, i);
    if (!(fabs(actual - expected) <= 5e-5 * largest)) {
      fail_msg("element %lld is %g, and not %g", (long long)i, actual, expected);
    }
  }
}

// The rows take turns at the tilings of AVX2, AVX-512 and NEON, all of which run on any host.
static void agrees_with_the_plain_plan(void **state) {
  const Case *row = *state;
  const int lanes[] = {8, 16, 4};
  Cpu cpu = cpu_host();
  cpu.lanes = lanes[(row - cases) % COUNT_OF(lanes)];
  cpu.registers = cpu.lanes == 8 ? 16 : 32;
  cpu.threads = 2;
  cpu.l3_bytes = 1 << 20;
  Arena *arena = arena_child(test_arena());
  Device *device = host_open(arena, &cpu, test_diags());
  assert_non_null(device);
  device->guarded = true;

  const Graph *graph = graph_of(row);
  const Plan *plain =
      plan_graph(arena, graph, &target_reference, &cpu, test_diags(), test_limits());
  const Plan *tuned = plan_graph(arena, graph, &target_cpu, &cpu, test_diags(), test_limits());
  Executor *expected = run(arena, device, graph, plain, plain->graph);
  Executor *actual = run(arena, device, graph, tuned, plain->graph);
  for (int i = 0; i < plain->outputs.count; i++) {
    assert_close(&plain->outputs.items[i], executor_output(expected, i),
                 executor_output(actual, i));
  }
  arena_free(arena);
}

static void computes_only_what_is_read(void **state) {
  (void)state;
  const Graph *graph =
      test_graph("net m(x: f32[512, 64]) { return relu(linear(x, 32))[5] }", false);
  Cpu cpu = cpu_host();
  const Plan *plan =
      plan_graph(test_arena(), graph, &target_cpu, &cpu, test_diags(), test_limits());
  double flops = 0;
  for (int i = 0; i < plan->steps.count; i++) {
    flops += plan->steps.items[i].work.flops;
  }
  assert_in_range(flops, 2 * 64 * 32, 2 * 2 * 64 * 32); // One row.
}

static bool streams_its_result(int mebibytes, int64_t cache_mebibytes) {
  const char *source =
      string_format(test_arena(), "net m(x: f32[%d, 262144]) { return relu(x) }", mebibytes);
  Cpu cpu;
  assert_true(cpu_named("x86-64-v4", &cpu, test_diags()));
  cpu.l3_bytes = cache_mebibytes << 20;
  const Plan *plan = plan_graph(test_arena(), test_graph(source, false), &target_cpu, &cpu,
                                test_diags(), test_limits());
  const Nest *nest = plan->steps.items[0].kernel->spec;
  bool streams = false;
  for (int i = 0; i < nest->access_count; i++) {
    streams = streams || nest->accesses[i].streams;
  }
  return streams;
}

static void writes_only_large_results_past_the_caches(void **state) {
  (void)state;
  assert_false(streams_its_result(16, 32));
  assert_true(streams_its_result(48, 32));
  assert_false(streams_its_result(48, 300));
  assert_true(streams_its_result(200, 300));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(computes_only_what_is_read),
                                     cmocka_unit_test(writes_only_large_results_past_the_caches)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(takes_the_expected_steps, cases) +
         run_rows(agrees_with_the_plain_plan, cases);
}
