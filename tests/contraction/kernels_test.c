// Every algorithm against the reference loops, on awkward sizes, for each vector width.
#include "driver/running/setup.h"
#include "tests/contraction/small_cpus.h"
#include "tests/harness.h"

#include <math.h>

typedef struct {
  const char *name;
  const char *kernel; // One that every cpu's plan has.
  const char *inputs, *body;
  bool backward;
  Math math;
} Case;

static const Case cases[] = {
    {"ragged rows and columns", "product", "x: f32[23, 19]", "linear(x, 37) |> relu()",
     .math = MATH_STANDARD},
    {"one row", "product", "x: f32[1, 301]", "linear(x, 150)", .math = MATH_STANDARD},
    {"weights in streams", "product", "x: f32[2, 260]", "linear(x, 150)", .math = MATH_STANDARD},
    {"dot products", "product", "x: f32[3, 45, 2064], y: f32[3, 2064], z: f32[45]",
     "tanh(einsum('bmk,bk->bm', x, y) / 50 + z)", .math = MATH_STANDARD},
    {"one column", "product", "x: f32[45, 70], y: f32[70]", "x @ y", .math = MATH_STANDARD},
    {"several passes", "product", "x: f32[17, 1031], y: f32[17, 50]", "gelu(linear(x, 50) + y)",
     .math = MATH_STANDARD},
    {"batches that broadcast", "product", "x: f32[3, 1, 9, 11], y: f32[2, 11, 21]", "x @ y",
     .math = MATH_STANDARD},
    {"both transposed", "product", "x: f32[67, 18], y: f32[260, 67]", "einsum('km,nk->mn', x, y)",
     .math = MATH_STANDARD},
    {"lane-wise", "product", "x: f32[3, 13, 21], y: f32[3, 13, 21]", "einsum('bij,bij->bj', x, y)",
     .math = MATH_STANDARD},
    {"two summed loops", "product", "x: f32[5, 7, 9], y: f32[9, 20, 5]",
     "einsum('amb,bna->nm', x, y)", .math = MATH_STANDARD},
    {"strassen, odd rows", "strassen", "x: f32[191, 770], y: f32[191, 768]",
     "silu(linear(x, 768) + y)", .math = MATH_FAST},
    {"strassen, b spread unpacked", "strassen", "x: f32[191, 768]", "x @ weight([768, 768])",
     .math = MATH_FAST},
    {"strassen on two inputs", "strassen", "x: f32[1024, 1024], y: f32[1024, 1024]", "x @ y",
     .math = MATH_FAST},
    {"strassen twice, columns left over", "strassen", "x: f32[130, 1024]", "linear(x, 1030)",
     .math = MATH_FAST},

    {"first layer", "convolution", "x: f32[2, 3, 21, 45]", "conv2d(x, 20, 7, stride=2, padding=3)",
     .backward = true},
    {"a line, dilated", "convolution", "x: f32[2, 9, 40]",
     "conv1d(x, 17, 4, stride=3, padding=5, dilation=2)", .backward = true},
    {"a volume in groups", "convolution", "x: f32[1, 6, 5, 6, 7]",
     "conv3d(x, 10, [2, 3, 3], padding=1, groups=2)", .math = MATH_STANDARD},
    {"pointwise with a stride", "convolution", "x: f32[2, 10, 9, 9]", "conv2d(x, 257, 1, stride=2)",
     .math = MATH_STANDARD},
    {"deep taps", "convolution", "x: f32[1, 150, 6, 7]", "conv2d(x, 18, 3, padding=2, dilation=2)",
     .math = MATH_STANDARD},
    {"phases", "convolution", "x: f32[1, 6, 5, 4]",
     "conv_transpose2d(x, 10, [4, 3], stride=2, padding=1, output_padding=1, groups=2)",
     .math = MATH_STANDARD},
    {"phases without taps", "convolution", "x: f32[1, 5, 6]",
     "conv_transpose1d(x, 9, 2, stride=4, dilation=2)", .math = MATH_STANDARD},
    {"filter gradient in passes", "filter_gradient", "x: f32[2, 2, 40, 41]",
     "conv2d(x, 18, 3, padding=1)", .backward = true},

    {"depthwise", "depthwise", "x: f32[2, 19, 6, 43]",
     "conv2d(x, 19, 3, padding=1, groups=19) |> silu()", .backward = true},
    {"depthwise, few channels", "depthwise", "x: f32[1, 3, 11, 12]",
     "conv2d(x, 3, 5, stride=2, padding=4, dilation=2, groups=3)", .math = MATH_STANDARD},
    {"narrow groups", "depthwise", "x: f32[1, 22, 7, 9]", "conv2d(x, 22, 3, padding=1, groups=11)",
     .math = MATH_STANDARD},
    {"depthwise volume", "convolution", "x: f32[1, 18, 4, 5, 6]",
     "conv3d(x, 18, 3, padding=1, groups=18)", .math = MATH_STANDARD},
    {"inverted residual", "chain", "x: f32[1, 10, 37, 19]",
     "x + (x |> conv2d(50, 1) |> relu6() |> conv2d(50, 3, padding=1, groups=50) |> relu6()"
     " |> conv2d(10, 1))",
     .math = MATH_STANDARD},
    {"chain with a stride", "chain", "x: f32[2, 3, 37, 25]",
     "x |> conv2d(20, 3, padding=1) |> silu() |> conv2d(20, 5, stride=2, padding=2, groups=20)",
     .math = MATH_STANDARD},
    {"separable", "chain", "x: f32[1, 24, 40, 39]",
     "x |> conv2d(24, 3, groups=24) |> relu() |> conv2d(17, 1)", .math = MATH_STANDARD},

    {"a large product, directly", "product", "x: f32[191, 770], y: f32[191, 768]",
     "silu(linear(x, 768) + y)", .math = MATH_STANDARD},
    {"many channels, directly", "filter_gradient", "x: f32[2, 64, 22, 23]",
     "conv2d(tanh(bias_add(x)), 64, 3)", .backward = true, .math = MATH_EXACT},
    {"winograd, ragged", "winograd", "x: f32[2, 61, 23, 20], y: f32[2, 61, 23, 20]",
     "relu(conv2d(x, 61, 3, padding=1) + y)", .math = MATH_STANDARD},
    {"winograd gradients", "winograd_gradient", "x: f32[2, 64, 22, 23]",
     "conv2d(tanh(bias_add(x)), 64, 3)", .backward = true, .math = MATH_FAST},
    {"winograd, five taps", "winograd", "x: f32[1, 48, 15, 16]", "conv2d(x, 48, 5, padding=2)",
     .math = MATH_STANDARD},
    {"winograd along one axis", "winograd", "x: f32[1, 96, 300]", "conv1d(x, 96, 3, padding=1)",
     .math = MATH_STANDARD},
    {"winograd with a stride", "winograd", "x: f32[1, 64, 41, 40]",
     "conv2d(x, 128, 3, stride=2, padding=1)", .math = MATH_STANDARD},
};

static Instance run(const Program *program, Cpu cpu, const Target *target) {
  Instance instance = start_guarded(program, cpu, target);
  run_instance(program, &instance);
  return instance;
}

static void assert_close(const Tensor *expected, const Tensor *actual, int lanes) {
  const float *want = expected->data, *got = actual->data;
  int64_t count = shape_element_count(expected->type.shape);
  float largest = 0;
  for (int64_t i = 0; i < count; i++) {
    largest = fmaxf(largest, fabsf(want[i]));
  }
  assert_true(largest > 0);
  for (int64_t i = 0; i < count; i++) {
    if (!(fabsf(want[i] - got[i]) <= 5e-5F * largest)) {
      fail_msg("with %d lanes, element %d is %g, not %g", lanes, (int)i, got[i], want[i]);
    }
  }
}

static void agrees_with_plain_code(void **state) {
  const Case *row = *state;
  Arena *arena = arena_child(test_arena());
  Session session = {.arena = arena, .diags = test_diags(), .options = options_standard()};
  session.options.backward = row->backward;
  const char *source = string_format(arena, "net m(%s) { return %s }", row->inputs, row->body);
  Program program;
  assert_true(session_program(&session, test_graph(source, row->backward), &program));
  Instance plain = run(&program, small_cpu(1, row->math), &target_reference);
  const Tensor *expected = instance_outputs(&plain);

  for (int t = 0; t < SMALL_CPU_COUNT; t++) {
    Instance tuned = run(&program, small_cpu(t, row->math), &target_cpu);
    if (!plan_has_kernel(tuned.plan, row->kernel)) {
      fail_msg("with %d lanes, the plan has no %s kernel", tuned.plan->cpu.lanes, row->kernel);
    }
    const Tensor *actual = instance_outputs(&tuned);
    for (int i = 0; i < program.graph->outputs.count; i++) {
      assert_close(&expected[i], &actual[i], tuned.plan->cpu.lanes);
    }
  }
  arena_free(arena);
}

int main(void) {
  return run_rows(agrees_with_plain_code, cases);
}
