// How two threads share a product, seen in its plan. If they take columns, a step of its own has to
// spread the points for both.
#include "plan/target.h"
#include "tests/harness.h"

typedef struct {
  const char *name;
  const char *input, *body;
  const char *kernel;
  bool by_columns;
} Case;

static const Case cases[] = {
    {"points nearly as large as the weights", "f32[196, 1024]", "linear(x, 256)", "strassen",
     false},
    {"weights far larger than the points", "f32[128, 768]", "linear(x, 3072)", "strassen", true},
    {"enough patches to hide the filter", "f32[1, 128, 56, 56]",
     "conv2d(x, 128, 3, stride=2, padding=1)", "winograd", false},
    {"too few patches to hide the filter", "f32[1, 128, 28, 28]", "conv2d(x, 128, 3, padding=1)",
     "winograd", true},
};

static int count_steps(const Plan *plan, const char *kernel) {
  int count = 0;
  for (int i = 0; i < plan->steps.count; i++) {
    count += string_equal(plan->steps.items[i].kernel->name, kernel);
  }
  return count;
}

static void takes_the_cheaper_split(void **state) {
  const Case *row = *state;
  Cpu cpu;
  assert_true(cpu_named("znver3", &cpu, test_diags()));
  cpu.threads = 2;
  cpu.math = MATH_FAST;
  const char *source =
      string_format(test_arena(), "net m(x: %s) { return %s }", row->input, row->body);
  const Plan *plan = plan_graph(test_arena(), test_graph(source, false), &target_cpu, &cpu,
                                test_diags(), test_limits());
  assert_int_equal(count_steps(plan, row->kernel), 1);
  assert_int_equal(count_steps(plan, "spread"), row->by_columns);
}

int main(void) {
  return run_rows(takes_the_cheaper_split, cases);
}
