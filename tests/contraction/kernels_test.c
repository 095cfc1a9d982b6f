// Every algorithm against the reference loops, on awkward sizes, for each vector width. The cpus
// have tiny caches, so that small tensors are cut into blocks, passes and chains as large ones are.
#include "driver/running/setup.h"
#include "tests/harness.h"

#include <math.h>

typedef struct {
  const char *name;
  const char *kernel; // One that every cpu's plan has.
  const char *inputs, *body;
  bool backward;
} Case;

static const Case cases[] = {
    {"ragged rows and columns", "product", "x: f32[23, 19]", "linear(x, 37) |> relu()", false},
    {"one row", "product", "x: f32[1, 301]", "linear(x, 150)", false},
    {"weights in streams", "product", "x: f32[2, 260]", "linear(x, 150)", false},
    {"dot products", "product", "x: f32[3, 45, 2064], y: f32[3, 2064], z: f32[45]",
     "tanh(einsum('bmk,bk->bm', x, y) / 50 + z)", false},
    {"one column", "product", "x: f32[45, 70], y: f32[70]", "x @ y", false},
    {"several passes", "product", "x: f32[17, 1031], y: f32[17, 50]", "gelu(linear(x, 50) + y)",
     false},
    {"batches that broadcast", "product", "x: f32[3, 1, 9, 11], y: f32[2, 11, 21]", "x @ y", false},
    {"both transposed", "product", "x: f32[67, 18], y: f32[260, 67]", "einsum('km,nk->mn', x, y)",
     false},
    {"lane-wise", "product", "x: f32[3, 13, 21], y: f32[3, 13, 21]", "einsum('bij,bij->bj', x, y)",
     false},
    {"two summed loops", "product", "x: f32[5, 7, 9], y: f32[9, 20, 5]",
     "einsum('amb,bna->nm', x, y)", false},
    {"strassen, odd rows", "strassen", "x: f32[191, 770], y: f32[191, 768]",
     "silu(linear(x, 768) + y)", false},
    {"strassen, b spread unpacked", "strassen", "x: f32[191, 768]", "x @ weight([768, 768])",
     false},
    {"strassen on two inputs", "strassen", "x: f32[1024, 1024], y: f32[1024, 1024]", "x @ y",
     false},
    {"strassen twice, columns left over", "strassen", "x: f32[130, 1024]", "linear(x, 1030)",
     false},

    {"first layer", "convolution", "x: f32[2, 3, 21, 45]", "conv2d(x, 20, 7, stride=2, padding=3)",
     true},
    {"a line, dilated", "convolution", "x: f32[2, 9, 40]",
     "conv1d(x, 17, 4, stride=3, padding=5, dilation=2)", true},
    {"a volume in groups", "convolution", "x: f32[1, 6, 5, 6, 7]",
     "conv3d(x, 10, [2, 3, 3], padding=1, groups=2)", false},
    {"pointwise with a stride", "convolution", "x: f32[2, 10, 9, 9]", "conv2d(x, 257, 1, stride=2)",
     false},
    {"deep taps", "convolution", "x: f32[1, 150, 6, 7]", "conv2d(x, 18, 3, padding=2, dilation=2)",
     false},
    {"phases", "convolution", "x: f32[1, 6, 5, 4]",
     "conv_transpose2d(x, 10, [4, 3], stride=2, padding=1, output_padding=1, groups=2)", false},
    {"phases without taps", "convolution", "x: f32[1, 5, 6]",
     "conv_transpose1d(x, 9, 2, stride=4, dilation=2)", false},
    {"filter gradient in passes", "filter_gradient", "x: f32[2, 2, 40, 41]",
     "conv2d(x, 18, 3, padding=1)", true},

    {"depthwise", "depthwise", "x: f32[2, 19, 6, 43]",
     "conv2d(x, 19, 3, padding=1, groups=19) |> silu()", true},
    {"depthwise, few channels", "depthwise", "x: f32[1, 3, 11, 12]",
     "conv2d(x, 3, 5, stride=2, padding=4, dilation=2, groups=3)", false},
    {"narrow groups", "depthwise", "x: f32[1, 22, 7, 9]", "conv2d(x, 22, 3, padding=1, groups=11)",
     false},
    {"depthwise volume", "convolution", "x: f32[1, 18, 4, 5, 6]",
     "conv3d(x, 18, 3, padding=1, groups=18)", false},
    {"inverted residual", "chain", "x: f32[1, 10, 37, 19]",
     "x + (x |> conv2d(50, 1) |> relu6() |> conv2d(50, 3, padding=1, groups=50) |> relu6()"
     " |> conv2d(10, 1))",
     false},
    {"chain with a stride", "chain", "x: f32[2, 3, 37, 25]",
     "x |> conv2d(20, 3, padding=1) |> silu() |> conv2d(20, 5, stride=2, padding=2, groups=20)",
     false},
    {"separable", "chain", "x: f32[1, 24, 40, 39]",
     "x |> conv2d(24, 3, groups=24) |> relu() |> conv2d(17, 1)", false},

    {"winograd, ragged", "winograd", "x: f32[2, 61, 23, 20], y: f32[2, 61, 23, 20]",
     "relu(conv2d(x, 61, 3, padding=1) + y)", false},
    {"winograd gradients", "winograd_gradient", "x: f32[2, 64, 22, 23]",
     "conv2d(tanh(bias_add(x)), 64, 3)", true},
    {"winograd, five taps", "winograd", "x: f32[1, 48, 15, 16]", "conv2d(x, 48, 5, padding=2)",
     false},
    {"winograd along one axis", "winograd", "x: f32[1, 96, 300]", "conv1d(x, 96, 3, padding=1)",
     false},
    {"winograd with a stride", "winograd", "x: f32[1, 64, 41, 40]",
     "conv2d(x, 128, 3, stride=2, padding=1)", false},
};

static const Cpu cpus[] = {
    {.lanes = 4, .registers = 32, .threads = 2},
    {.lanes = 8, .registers = 16, .threads = 1},
    {.lanes = 16, .registers = 32, .threads = 3},
};

static Instance run(const Program *program, Cpu cpu, const Target *target) {
  cpu.has_fma = true;
  cpu.l1_bytes = 4 << 10;
  cpu.l2_bytes = (cpu.lanes > 8 ? 128 : 64) << 10;
  cpu.l3_bytes = 1 << 20;
  Device *device = host_open(program->arena, &cpu, program->diags);
  assert_non_null(device);
  device->guarded = true;
  Instance instance;
  if (!program_start(program, device, target, EXECUTE_FAST, &instance) ||
      !executor_run(instance.executor, program->diags)) {
    fail_msg("%s", test_messages(program->diags));
  }
  return instance;
}

static bool has_kernel(const Plan *plan, const char *name) {
  for (int i = 0; i < plan->kernels.count; i++) {
    if (string_equal(plan->kernels.items[i]->name, name)) {
      return true;
    }
  }
  return false;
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
  Instance plain = run(&program, cpus[1], &target_reference);
  const Tensor *expected = instance_outputs(&plain);

  for (int t = 0; t < COUNT_OF(cpus); t++) {
    Instance tuned = run(&program, cpus[t], &target_cpu);
    if (!has_kernel(tuned.plan, row->kernel)) {
      fail_msg("with %d lanes, the plan has no %s kernel", cpus[t].lanes, row->kernel);
    }
    const Tensor *actual = instance_outputs(&tuned);
    for (int i = 0; i < program.graph->outputs.count; i++) {
      assert_close(&expected[i], &actual[i], cpus[t].lanes);
    }
  }
  arena_free(arena);
}

int main(void) {
  return run_rows(agrees_with_plain_code, cases);
}
