// The functions that stand in for libm on a GPU, compiled for this CPU and held against libm.
#include "tests/harness.h"

#include "codegen/compile/unit.h"
#include "codegen/gpu/gpu.h"

#include <float.h>
#include <llvm-c/ExecutionEngine.h>
#include <math.h>

typedef struct {
  const char *name;
  ScalarOp scalar;
  double (*of_one)(double), (*of_two)(double, double);
  double epsilons; // The relative error that docs/gpu.md allows.
} Case;

static const Case cases[] = {
    {"exp", SCALAR_EXP, exp, NULL, 8},    {"expm1", SCALAR_EXPM1, expm1, NULL, 8},
    {"log", SCALAR_LOG, log, NULL, 8},    {"log1p", SCALAR_LOG1P, log1p, NULL, 8},
    {"tanh", SCALAR_TANH, tanh, NULL, 8}, {"erf", SCALAR_ERF, erf, NULL, 32},
    {"sin", SCALAR_SIN, sin, NULL, 8},    {"cos", SCALAR_COS, cos, NULL, 8},
    {"atan", SCALAR_ATAN, atan, NULL, 8}, {"pow", SCALAR_POW, NULL, pow, 2048},
    {"fmod", SCALAR_REM, NULL, fmod, 0},
};

typedef double Function(double, double);

static void dispose_engine(void *engine) {
  LLVMDisposeExecutionEngine(engine);
}

static Function *compile(Arena *arena, ScalarOp scalar) {
  Cpu cpu = cpu_host();
  Emitter *e = &unit_new(arena, &(CodeRequest){.cpu = &cpu}, true, test_diags())->emitter;
  LLVMTypeRef real = emit_type(e, DTYPE_F64, 1);
  function_begin(e, "tested", LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, 2, false));
  Val operands[] = {LLVMGetParam(e->function, 0), LLVMGetParam(e->function, 1)};
  LLVMBuildRet(e->builder, emit_scalar(e, scalar, DTYPE_F64, operands));
  define_maths_functions(e);
  for (Val f = LLVMGetFirstFunction(e->module); f; f = LLVMGetNextFunction(f)) {
    assert_true(!LLVMIsDeclaration(f) || LLVMGetIntrinsicID(f) != 0); // None is left to libm.
  }
  LLVMExecutionEngineRef engine = NULL;
  char *why = NULL;
  LLVMLinkInMCJIT();
  assert_false(LLVMCreateMCJITCompilerForModule(&engine, e->module, NULL, 0, &why));
  arena_defer(arena, dispose_engine, engine);
  return (Function *)LLVMGetFunctionAddress(engine, "tested");
}

static void check(const Case *row, Function *function, double x, double y) {
  double expected = row->of_one ? row->of_one(x) : row->of_two(x, y), actual = function(x, y);
  if ((row->scalar == SCALAR_SIN || row->scalar == SCALAR_COS) && fabs(x) >= 0x1p48) {
    expected = NAN;
  }
  double allowed = row->epsilons * (DBL_EPSILON * fabs(expected) + DBL_TRUE_MIN);
  if (isfinite(expected) ? !(fabs(actual - expected) <= allowed)
      : isnan(expected)  ? !isnan(actual)
                         : actual != expected) {
    fail_msg("at %.17g and %.17g it gives %.17g, not %.17g", x, y, actual, expected);
  }
}

// Half of them are of ordinary size, and the others of any.
static double random_real(uint64_t *state) {
  double fraction =
      (random_below(state, 1 << 26) * 0x1p26 + random_below(state, 1 << 26)) * 0x1p-52;
  int exponent =
      random_below(state, 2) ? random_below(state, 20) - 10 : random_below(state, 2098) - 1074;
  return ldexp(random_below(state, 2) ? 1 + fraction : -1 - fraction, exponent);
}

static void agrees_with_libm(void **state) {
  static const double edges[] = {
      0, 1, 2, 3, 0.5, 6, 709.7, 710, 745, 746, DBL_TRUE_MIN, DBL_MIN, DBL_MAX, INFINITY, NAN};
  const Case *row = *state;
  Arena *arena = arena_child(test_arena());
  Function *function = compile(arena, row->scalar);
  for (int i = 0; i < 2 * COUNT_OF(edges); i++) {
    for (int j = 0; j < 2 * COUNT_OF(edges); j++) {
      check(row, function, (i % 2 ? -1 : 1) * edges[i / 2], (j % 2 ? -1 : 1) * edges[j / 2]);
    }
  }
  uint64_t random = 1;
  for (int i = 0; i < 100000; i++) {
    double x = random_real(&random);
    check(row, function, x, random_real(&random));
  }
  arena_free(arena);
}

int main(void) {
  return run_rows(agrees_with_libm, cases);
}
