// The functions of libm, from their series in f64; the f32 ones round that result. They are written
// to be plainly right, not fast. docs/gpu.md gives their accuracy.
#include "codegen/gpu/gpu.h"

#include <math.h>

enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };
// What M_LN2 and M_PI lack.
static const double LN2_REST = 2.3190468138462996e-17, PI_REST = 1.2246467991473532e-16;

static Val real(Emitter *e, double value) {
  return emit_real(e, DTYPE_F64, 1, value);
}

static Val op(Emitter *e, ScalarOp scalar, Val a, Val b) {
  return emit_scalar(e, scalar, DTYPE_F64, (Val[]){a, b});
}

static Val with(Emitter *e, ScalarOp scalar, Val a, double b) {
  return op(e, scalar, a, real(e, b));
}

static Val magnitude(Emitter *e, Val x) {
  return op(e, SCALAR_ABS, x, NULL);
}

static Val copy_sign(Emitter *e, Val size, Val sign) {
  return emit_intrinsic(e, "llvm.copysign", (Val[]){size, sign}, 2);
}

static Val fused(Emitter *e, Val a, Val b, Val addend) {
  return emit_intrinsic(e, "llvm.fma", (Val[]){a, b, addend}, 3);
}

static Val both(Emitter *e, Val a, Val b) {
  return LLVMBuildAnd(e->builder, a, b, "");
}

// The sum of a series whose first term is 1, and whose term n is the last times x · ratio(n).
static Val series(Emitter *e, Val x, int terms, double (*ratio)(double n)) {
  Val sum = real(e, 1);
  for (int n = terms - 1; n > 0; n--) {
    sum = fused(e, with(e, SCALAR_MUL, x, ratio(n)), sum, real(e, 1));
  }
  return sum;
}

static double of_expm1(double n) {
  return 1 / (n + 1);
}

static double of_atanh(double n) {
  return (2 * n - 1) / (2 * n + 1);
}

static double of_sine(double n) {
  return -1 / (2 * n * (2 * n + 1));
}

static double of_erf(double n) {
  return 2 / (2 * n + 1);
}

static Val power_of_two(Emitter *e, Val exponent) {
  Val bits = index_times(e, index_plus(e, exponent, EXPONENT_BIAS), 1LL << FRACTION_BITS);
  return LLVMBuildBitCast(e->builder, bits, emit_type(e, DTYPE_F64, 1), "");
}

// Of a number that is not negative. Subnormal numbers and 0 give −1023.
static Val exponent_of(Emitter *e, Val x) {
  Val bits = LLVMBuildBitCast(e->builder, x, emit_type(e, DTYPE_I64, 1), "");
  return index_plus(e, index_div(e, bits, 1LL << FRACTION_BITS), -EXPONENT_BIAS);
}

// For |x| up to 1/2.
static Val small_expm1(Emitter *e, Val x) {
  return op(e, SCALAR_MUL, x, series(e, x, 16, of_expm1));
}

// 2ⁿ · eᵗ. The power comes in two halves, so that it can overflow and underflow.
static Val exponential(Emitter *e, const Val *x) {
  Val clamped = with(e, SCALAR_MIN, with(e, SCALAR_MAX, x[0], -750), 750);
  Val n = op(e, SCALAR_ROUND, with(e, SCALAR_MUL, clamped, M_LOG2E), NULL);
  Val t = fused(e, n, real(e, -LN2_REST), fused(e, n, real(e, -M_LN2), clamped));
  Val whole = emit_convert(e, n, DTYPE_F64, DTYPE_I64);
  Val half = LLVMBuildAShr(e->builder, whole, index_const(e, 1), "");
  Val result = op(e, SCALAR_MUL, with(e, SCALAR_ADD, small_expm1(e, t), 1), power_of_two(e, half));
  return op(e, SCALAR_MUL, result, power_of_two(e, index_sub(e, whole, half)));
}

static Val exponential_less_one(Emitter *e, const Val *x) {
  return emit_select(e, with(e, SCALAR_LESS, magnitude(e, x[0]), 0.5), small_expm1(e, x[0]),
                     with(e, SCALAR_SUB, exponential(e, x), 1));
}

// x = 2ⁿ · m with m near 1, and log m = 2 atanh((m − 1) / (m + 1)).
static Val logarithm(Emitter *e, const Val *x) {
  Val shift =
      emit_select(e, with(e, SCALAR_LESS, x[0], 1), index_const(e, 64), index_const(e, -64));
  Val normal = op(e, SCALAR_MUL, magnitude(e, x[0]), power_of_two(e, shift));
  Val exponent = exponent_of(e, with(e, SCALAR_MUL, normal, M_SQRT2));
  Val m = op(e, SCALAR_DIV, normal, power_of_two(e, exponent));
  Val n = emit_convert(e, index_sub(e, exponent, shift), DTYPE_I64, DTYPE_F64);
  Val s = op(e, SCALAR_DIV, with(e, SCALAR_SUB, m, 1), with(e, SCALAR_ADD, m, 1));
  Val result = fused(e, with(e, SCALAR_MUL, s, 2), series(e, op(e, SCALAR_MUL, s, s), 12, of_atanh),
                     with(e, SCALAR_MUL, n, LN2_REST));
  result = emit_select(e, with(e, SCALAR_LESS, x[0], INFINITY), fused(e, n, real(e, M_LN2), result),
                       x[0]);
  result = emit_select(e, with(e, SCALAR_EQUAL, x[0], 0), real(e, -INFINITY), result);
  return emit_select(e, with(e, SCALAR_LESS, x[0], 0), real(e, NAN), result);
}

// The logarithm of the rounded sum, plus the first-order term of what rounding took away.
static Val logarithm_of_one_more(Emitter *e, const Val *x) {
  Val sum = with(e, SCALAR_ADD, x[0], 1);
  Val lost = op(e, SCALAR_DIV, op(e, SCALAR_SUB, x[0], with(e, SCALAR_SUB, sum, 1)), sum);
  lost = emit_select(e, op(e, SCALAR_EQUAL, lost, lost), lost, real(e, 0));
  return op(e, SCALAR_ADD, logarithm(e, &sum), lost);
}

static Val hyperbolic_tangent(Emitter *e, const Val *x) {
  Val twice = with(e, SCALAR_MUL, with(e, SCALAR_MIN, magnitude(e, x[0]), 20), 2);
  Val growth = exponential_less_one(e, &twice);
  return copy_sign(e, op(e, SCALAR_DIV, growth, with(e, SCALAR_ADD, growth, 2)), x[0]);
}

// 2/√π · x · exp(−x²) · Σ (2x²)ⁿ / (2n + 1)!!, whose terms are all positive. From 6 on it is 1.
static Val error_function(Emitter *e, const Val *x) {
  Val size = with(e, SCALAR_MIN, magnitude(e, x[0]), 6), square = op(e, SCALAR_MUL, size, size);
  Val decay = exponential(e, (Val[]){op(e, SCALAR_NEG, square, NULL)});
  Val sum =
      op(e, SCALAR_MUL, with(e, SCALAR_MUL, size, M_2_SQRTPI), series(e, square, 100, of_erf));
  Val result = with(e, SCALAR_MIN, op(e, SCALAR_MUL, sum, decay), 1);
  return copy_sign(e, emit_select(e, with(e, SCALAR_EQUAL, size, 6), real(e, 1), result), x[0]);
}

static Val is_odd(Emitter *e, Val x) {
  Val half = with(e, SCALAR_MUL, x, 0.5);
  return with(e, SCALAR_EQUAL, op(e, SCALAR_SUB, half, op(e, SCALAR_FLOOR, half, NULL)), 0.5);
}

// With x + phase · π = k · π + r, it is ±sin r. From 2⁴⁸ on, r cannot be told, so it is NaN.
static Val shifted_sine(Emitter *e, Val x, double phase) {
  Val k = op(e, SCALAR_ROUND, fused(e, x, real(e, M_1_PI), real(e, phase)), NULL);
  Val turns = with(e, SCALAR_SUB, k, phase);
  Val r = fused(e, turns, real(e, -PI_REST), fused(e, turns, real(e, -M_PI), x));
  Val result = op(e, SCALAR_MUL, r, series(e, op(e, SCALAR_MUL, r, r), 13, of_sine));
  result = emit_select(e, is_odd(e, k), op(e, SCALAR_NEG, result, NULL), result);
  return emit_select(e, with(e, SCALAR_LESS, magnitude(e, x), 0x1p48), result, real(e, NAN));
}

static Val sine(Emitter *e, const Val *x) {
  return shifted_sine(e, x[0], 0);
}

static Val cosine(Emitter *e, const Val *x) {
  return shifted_sine(e, x[0], 0.5);
}

// Halving the angle three times brings it within reach of the series.
static Val arc_tangent(Emitter *e, const Val *x) {
  Val t = with(e, SCALAR_MIN, magnitude(e, x[0]), 0x1p64);
  Val halved = t;
  for (int i = 0; i < 3; i++) {
    Val secant = op(e, SCALAR_SQRT, fused(e, halved, halved, real(e, 1)), NULL);
    halved = op(e, SCALAR_DIV, halved, with(e, SCALAR_ADD, secant, 1));
  }
  Val square = op(e, SCALAR_NEG, op(e, SCALAR_MUL, halved, halved), NULL);
  Val angle = op(e, SCALAR_MUL, with(e, SCALAR_MUL, halved, 8), series(e, square, 12, of_atanh));
  return emit_select(e, with(e, SCALAR_LESS, t, 0x1p-30), x[0], copy_sign(e, angle, x[0]));
}

static Val power(Emitter *e, const Val *x) {
  Val base = x[0], exponent = x[1], size = magnitude(e, base);
  Val result = exponential(e, (Val[]){op(e, SCALAR_MUL, exponent, logarithm(e, &size))});
  Val endless = with(e, SCALAR_EQUAL, magnitude(e, exponent), INFINITY);
  result = emit_select(e, both(e, with(e, SCALAR_EQUAL, size, 1), endless), real(e, 1), result);
  result = emit_select(e, is_odd(e, exponent), copy_sign(e, result, base), result);
  Val negative = both(e, with(e, SCALAR_LESS, base, 0), with(e, SCALAR_LESS, size, INFINITY));
  Val fractional = op(e, SCALAR_NOT_EQUAL, op(e, SCALAR_FLOOR, exponent, NULL), exponent);
  result = emit_select(e, both(e, negative, fractional), real(e, NAN), result);
  result = emit_select(e, with(e, SCALAR_EQUAL, base, 1), base, result);
  return emit_select(e, with(e, SCALAR_EQUAL, exponent, 0), real(e, 1), result);
}

// Long division in binary, in which every subtraction is exact.
static Val remainder_of(Emitter *e, const Val *x) {
  enum { REST, STEP };
  Val dividend = magnitude(e, x[0]), divisor = magnitude(e, x[1]);
  Val state[] = {[REST] = dividend, [STEP] = divisor};
  Val digits = index_plus(e, index_sub(e, exponent_of(e, dividend), exponent_of(e, divisor)),
                          FRACTION_BITS + 2);
  Loop up = loop_begin(e, "up", index_const(e, 0), digits, 1, &state[STEP], 1);
  Val doubled = with(e, SCALAR_MUL, state[STEP], 2);
  state[STEP] = emit_select(e, op(e, SCALAR_LESS_EQUAL, doubled, dividend), doubled, state[STEP]);
  loop_end(e, &up);
  Loop down = loop_begin(e, "down", index_const(e, 0), digits, 1, state, COUNT_OF(state));
  state[REST] = emit_select(e, op(e, SCALAR_LESS, state[REST], state[STEP]), state[REST],
                            op(e, SCALAR_SUB, state[REST], state[STEP]));
  state[STEP] = op(e, SCALAR_MAX, with(e, SCALAR_MUL, state[STEP], 0.5), divisor);
  loop_end(e, &down);
  Val defined =
      both(e, with(e, SCALAR_LESS, dividend, INFINITY), with(e, SCALAR_GREATER, divisor, 0));
  return emit_select(e, defined, copy_sign(e, state[REST], x[0]), real(e, NAN));
}

static const struct {
  const char *name;
  Val (*emit)(Emitter *e, const Val *x);
} functions[] = {
    {"exp", exponential},
    {"expm1", exponential_less_one},
    {"log", logarithm},
    {"log1p", logarithm_of_one_more},
    {"tanh", hyperbolic_tangent},
    {"erf", error_function},
    {"sin", sine},
    {"cos", cosine},
    {"atan", arc_tangent},
    {"pow", power},
    {"fmod", remainder_of},
};

static void define(Emitter *e, const char *name, Val (*emit)(Emitter *, const Val *), DType dtype) {
  Val declared = LLVMGetNamedFunction(e->module, name);
  if (!declared) {
    return;
  }
  // Under its own name, LLVM would take it for the C library's.
  function_begin(e, string_format(e->arena, "netc_%s", name), LLVMGlobalGetValueType(declared));
  LLVMSetLinkage(e->function, LLVMInternalLinkage);
  Val x[2];
  for (unsigned i = 0; i < LLVMCountParams(e->function); i++) {
    x[i] = emit_convert(e, LLVMGetParam(e->function, i), dtype, DTYPE_F64);
  }
  LLVMBuildRet(e->builder, emit_convert(e, emit(e, x), DTYPE_F64, dtype));
  LLVMReplaceAllUsesWith(declared, e->function);
  LLVMDeleteFunction(declared);
}

void define_maths_functions(Emitter *e) {
  for (int i = 0; i < COUNT_OF(functions); i++) {
    define(e, functions[i].name, functions[i].emit, DTYPE_F64);
    define(e, string_format(e->arena, "%sf", functions[i].name), functions[i].emit, DTYPE_F32);
  }
}
