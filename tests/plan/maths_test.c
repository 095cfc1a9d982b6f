// The vector functions of tuned code, against libm in double precision.
#include "tests/harness.h"

#include "ir/ops/elementwise.h"
#include "ir/sources.h"
#include "runtime/executor.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct {
  const char *name;
  ScalarOp scalar;
  double (*reference)(double);
  double ulps;
  double saturates_from; // From where it must be exactly ±1.
} Function;

static const Function functions[] = {
    {"exp", SCALAR_EXP, exp, 4, INFINITY}, {"expm1", SCALAR_EXPM1, expm1, 3, INFINITY},
    {"log", SCALAR_LOG, log, 3, INFINITY}, {"log1p", SCALAR_LOG1P, log1p, 3, INFINITY},
    {"tanh", SCALAR_TANH, tanh, 6, 9.1},   {"erf", SCALAR_ERF, erf, 6, 4},
    {"sin", SCALAR_SIN, sin, 3, INFINITY}, {"cos", SCALAR_COS, cos, 3, INFINITY},
};

enum { COUNT = 1 << 18 };

// Evenly spaced bit patterns cover every binade of both signs, and NaN.
static void fill_arguments(float *x) {
  for (uint32_t i = 0; i < COUNT; i++) {
    uint32_t bits = i * (UINT32_MAX / COUNT);
    memcpy(&x[i], &bits, sizeof bits);
    x[i] = fpclassify(x[i]) == FP_SUBNORMAL ? 0 : x[i];
  }
  const float edges[] = {INFINITY, -INFINITY, 1, -1, 88.72F, 88.73F, FLT_MAX, -FLT_MAX, FLT_MIN};
  memcpy(x, edges, sizeof edges);
}

static bool is_accurate(const Function *function, float x, float actual) {
  double expected = function->reference(x);
  if (!isfinite((float)expected)) {
    return isnan(expected) ? isnan(actual) : actual == (float)expected;
  }
  if (fabsf(x) >= function->saturates_from) {
    return actual == (float)expected;
  }
  return fabs(actual - expected) <= function->ulps * FLT_EPSILON * fabs(expected) + 2 * FLT_MIN;
}

static void follows_libm(void **state) {
  const Function *function = *state;
  Arena *arena = arena_child(test_arena());
  Diags *diags = test_diags();
  Builder b = builder_new(graph_new(arena, "function"), diags, test_limits());
  Value *input = ir_input(&b, "x", type_of(DTYPE_F32, SHAPE(size_of(COUNT))));
  ir_output(&b, "y", ir_unary(&b, function->scalar, input));

  Cpu cpu = cpu_host();
  const Plan *plan = plan_graph(arena, b.graph, &target_cpu, &cpu, diags, test_limits());
  Weights *weights = weights_open(arena, b.graph, NULL, 0, diags, test_limits());
  Executor *executor = executor_new(arena, host_open(arena, &cpu, diags), plan, weights,
                                    EXECUTE_FAST, diags, test_limits());
  float *x = executor_input(executor, 0);
  fill_arguments(x);
  assert_true(executor_run(executor, diags));
  const float *y = executor_output(executor, 0);
  for (int i = 0; i < COUNT; i++) {
    if (!is_accurate(function, x[i], y[i])) {
      fail_msg("at %.9g it is %.9g, and not %.9g", x[i], y[i], function->reference(x[i]));
    }
  }
  arena_free(arena);
}

int main(void) {
  return run_rows(follows_libm, functions);
}
