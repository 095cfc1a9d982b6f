// What each setting of --math promises, for each vector width. Where `fast` breaks a promise, the
// test demands that it does, which shows that the test can see the fault.
#include "driver/running/setup.h"
#include "tests/contraction/small_cpus.h"
#include "tests/harness.h"

#include <math.h>
#include <string.h>

static Program program_of(Session *session, const char *inputs, const char *body) {
  const char *source = string_format(
      session->arena, "def expert(t) { return linear(t, 8) }\nnet m(%s) { %s }", inputs, body);
  Program program;
  assert_true(session_program(session, test_graph(source, session->options.backward), &program));
  return program;
}

static Session session_new(void) {
  return (Session){
      .arena = arena_child(test_arena()), .diags = test_diags(), .options = options_standard()};
}

// The first input and the last output hold a sample for each position of their first axis.
typedef struct {
  const char *name, *input, *body;
  const char *kernel; // One that the default plan has.
  bool fast_mixes;
  bool backward; // The last output is the input's gradient.
} SampleCase;

static const SampleCase sample_cases[] = {
    {"linear", "x: f32[192, 768]", "return linear(x, 768)", "product", .fast_mixes = true},
    {"the gradient of linear", "x: f32[192, 768]", "return linear(x, 768) ** 2", "product",
     .backward = true},
    {"a 1x1 convolution", "x: f32[23, 768, 3, 3]", "return conv2d(conv2d(x, 768, 1), 768, 1)",
     "convolution", .fast_mixes = true},
    {"a 3x3 convolution", "x: f32[17, 61, 9, 11]", "return conv2d(x, 61, 3, padding=1)",
     .kernel = "winograd"},
    {"the gradient of a 3x3 convolution", "x: f32[9, 64, 10, 11]", "return conv2d(x, 64, 3) ** 2",
     "winograd", .backward = true},
    {"attention with its projections", "x: f32[11, 17, 768]",
     "return multi_head_attention(x, 12, causal=true)", "attention", .fast_mixes = true},
    {"attention with small heads", "x: f32[33, 2, 5, 3]", "return attention(x, x, x)",
     .kernel = "product"},
    {"fewer channels than lanes", "x: f32[19, 3, 5, 5]",
     "return conv2d(x, 3, 3, padding=1, groups=3)", .kernel = "depthwise"},
    {"a chain", "x: f32[3, 10, 37, 19]",
     "return x |> conv2d(50, 1) |> conv2d(50, 3, padding=1, groups=50) |> conv2d(10, 1)",
     .kernel = "chain"},
    {"functions whose vectors span samples", "x: f32[67, 3]",
     "return stack([sin(x), cos(x), exp(x), expm1(x), log(abs(x)), log1p(abs(x)), tanh(x), erf(x), "
     "atan(x), abs(x) ** x], 1)",
     .kernel = "map"},
    {"reductions across the vector", "x: f32[67, 3]", "return softmax(layer_norm(x))",
     .kernel = "reduce"},
    {"a recurrent layer", "x: f32[13, 9, 7]", "return lstm(x, 5)", .kernel = "product"},
    {"experts", "x: f32[13, 3, 8]",
     "gates, chosen = topk(linear(x, 4), 2)\n"
     "return moe(x, softmax(gates), chosen, expert, 4)",
     .kernel = NULL},
};

// Whether filling one sample with the number changes any bit of the others' results.
static bool spoils_others(const Program *program, const Instance *instance, int64_t sample,
                          float number) {
  const Placed *input = &instance->plan->inputs.items[0];
  int last = instance->plan->outputs.count - 1;
  int64_t samples = input->dims[0], floats = placed_elements(input) / samples;
  size_t bytes =
      (size_t)(placed_elements(&instance->plan->outputs.items[last]) / samples) * sizeof(float);
  const uint8_t *output = executor_output(instance->executor, last);
  run_instance(program, instance);
  const uint8_t *before = arena_copy(instance->arena, output, bytes * (size_t)samples, 1);

  float *values = (float *)executor_input(instance->executor, 0) + sample * floats;
  const float *kept = COPY_ARRAY(instance->arena, float, values, floats);
  for (int64_t i = 0; i < floats; i++) {
    values[i] = number;
  }
  run_instance(program, instance);
  memcpy(values, kept, (size_t)floats * sizeof(float));

  bool spoils = false;
  for (int64_t other = 0; other < samples; other++) {
    bool changed = memcmp(output + other * bytes, before + other * bytes, bytes) != 0;
    assert_true(changed || other != sample);
    spoils |= changed && other != sample;
  }
  return spoils;
}

static void assert_mixing(const Program *program, const Instance *instance, bool mixes) {
  const float numbers[] = {NAN, INFINITY, -3e30F, 1e9F};
  int64_t samples = instance->plan->inputs.items[0].dims[0];
  for (int i = 0; i < COUNT_OF(numbers); i++) {
    bool spoils = false;
    for (int64_t sample = 0; sample < samples; sample += samples / 3) {
      spoils |= spoils_others(program, instance, sample, numbers[i]);
    }
    if (spoils != mixes) {
      fail_msg("with %d lanes and %s math, a sample of %g %s the others", instance->plan->cpu.lanes,
               math_name(instance->plan->cpu.math), numbers[i], spoils ? "changes" : "spares");
    }
  }
}

static void samples_keep_their_bits(void **state) {
  const SampleCase *row = *state;
  Session session = session_new();
  if (row->backward) {
    assert_true(options_set(&session.options, session.arena, "--grad-input", "x", session.diags));
    assert_true(options_set(&session.options, session.arena, "--freeze", "*", session.diags));
    options_imply(&session.options);
  }
  Program program = program_of(&session, row->input, row->body);
  for (int t = 0; t < SMALL_CPU_COUNT; t++) {
    Instance standard =
        start_guarded(&program, small_cpu(t, options_math(&session.options)), &target_cpu);
    assert_true(!row->kernel || plan_has_kernel(standard.plan, row->kernel));
    assert_mixing(&program, &standard, false);
    if (row->fast_mixes) {
      Instance fast = start_guarded(&program, small_cpu(t, MATH_FAST), &target_cpu);
      assert_mixing(&program, &fast, true);
    }
  }
  arena_free(session.arena);
}

// Some of the first weight's elements meet only zeros, or reach no output.
typedef struct {
  const char *name, *input, *body;
  // Those are the first `idle` of every `period`.
  int period, idle;
} IdleCase;

static const IdleCase idle_cases[] = {
    {"features that are always zero", "x: f32[1024, 924]",
     "return linear(concat([zeros([1024, 100]), x], 1), 1024) ** 2", .period = 1024, .idle = 100},
    {"outputs that the loss ignores", "x: f32[1024, 1024]", "return linear(x, 1024)[:, 99:] ** 2",
     .period = 1024 * 1024, .idle = 99 * 1024},
    // Every third row of the image is zero, and the top taps meet those in the rows that count.
    {"taps that meet only zeros", "x: f32[2, 64, 22, 23]",
     "rows = reshape(cast(arange(22) % 3, 'f32'), [22, 1])\n"
     "return conv2d(x * rows, 64, 3)[:, :, ::3] ** 2",
     .period = 9, .idle = 3},
};

static bool idle_weights_move(const Program *program, const IdleCase *row, Cpu cpu) {
  Instance instance = start_guarded(program, cpu, &target_cpu);
  Tensor weight =
      executor_weight(instance.executor, program->model->weights.items[0], program->diags);
  int64_t count = shape_element_count(weight.type.shape);
  const float *after = weight.data, *before = COPY_ARRAY(instance.arena, float, after, count);
  run_instance(program, &instance);
  run_instance(program, &instance);
  int64_t moved[2] = {0};
  for (int64_t i = 0; i < count; i++) {
    moved[i % row->period < row->idle] += after[i] != before[i];
  }
  assert_true(moved[false] > count / 4);
  arena_free(instance.arena);
  return moved[true] > 0;
}

static void adam_leaves_a_weight_without_gradient(void **state) {
  const IdleCase *row = *state;
  Session session = session_new();
  session.options.optimizer = "adam";
  options_imply(&session.options);
  Program program = program_of(&session, row->input, row->body);
  for (int t = 0; t < SMALL_CPU_COUNT; t++) {
    assert_false(idle_weights_move(&program, row, small_cpu(t, MATH_STANDARD)));
    assert_true(idle_weights_move(&program, row, small_cpu(t, MATH_FAST)));
  }
  arena_free(session.arena);
}

// Of the pixels of a 3x3 convolution's result, when one pixel of its image is NaN.
static int pixels_reached(Cpu cpu) {
  enum { SIDE = 24 };
  Session session = session_new();
  Program program =
      program_of(&session, "x: f32[1, 64, 24, 24]", "return conv2d(x, 64, 3, padding=1)");
  Instance instance = start_guarded(&program, cpu, &target_cpu);
  ((float *)executor_input(instance.executor, 0))[10 * SIDE + 10] = NAN;
  run_instance(&program, &instance);
  const float *first_channel = executor_output(instance.executor, 0);
  int reached = 0;
  for (int i = 0; i < SIDE * SIDE; i++) {
    reached += isnan(first_channel[i]) != 0;
  }
  arena_free(session.arena);
  return reached;
}

static void an_exact_result_has_only_its_own_terms(void **state) {
  (void)state;
  for (int t = 0; t < SMALL_CPU_COUNT; t++) {
    assert_int_equal(pixels_reached(small_cpu(t, MATH_EXACT)), 3 * 3);
    assert_true(pixels_reached(small_cpu(t, MATH_STANDARD)) > 3 * 3);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(an_exact_result_has_only_its_own_terms)};
  return cmocka_run_group_tests(tests, NULL, NULL) +
         run_rows(samples_keep_their_bits, sample_cases) +
         run_rows(adam_leaves_a_weight_without_gradient, idle_cases);
}
