// Functions of f32 vectors, as polynomials and ratios of polynomials. The coefficients, lowest
// degree first, are minimax fits for relative error over the ranges given. Each function is within
// a few units in the last place, and keeps NaN and the limits at infinity.
#include "codegen/cpu/terms.h"

#include <math.h>

typedef struct {
  int count;
  double items[6];
} Coefficients;

static const double LN2_HIGH = 0.693145751953125; // Its product with an exponent is exact.
static const double LN2_LOW = 1.42860682030941723e-6;
// Beyond these, exp is 0 or infinite. So results below 2e-38 are 0.
static const double EXP_LEAST = -87.3, EXP_MOST = 89;
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };

static Val real(Emitter *e, Val like, double value) {
  return emit_real(e, DTYPE_F32, emit_lanes(like), value);
}

static Val integer(Emitter *e, Val like, int64_t value) {
  return emit_integer(e, DTYPE_I32, emit_lanes(like), value);
}

static Val op(Emitter *e, ScalarOp scalar, Val a, Val b) {
  return emit_scalar(e, scalar, DTYPE_F32, (Val[]){a, b});
}

static Val op_number(Emitter *e, ScalarOp scalar, Val a, double b) {
  return op(e, scalar, a, real(e, a, b));
}

static Val bits_as(Emitter *e, DType dtype, Val value) {
  return LLVMBuildBitCast(e->builder, value, emit_type(e, dtype, emit_lanes(value)), "");
}

static Val clamp(Emitter *e, Val x, double least, double most) {
  return op_number(e, SCALAR_MIN, op_number(e, SCALAR_MAX, x, least), most);
}

static Val polynomial(Emitter *e, Val x, Coefficients coefficients, double factor) {
  Val sum = real(e, x, factor * coefficients.items[coefficients.count - 1]);
  for (int i = coefficients.count - 2; i >= 0; i--) {
    sum = emit_fma(e, sum, x, real(e, x, factor * coefficients.items[i]));
  }
  return sum;
}

// Splits sign · x into n · ln 2 + t with |t| ≤ ln 2 / 2, and gives sign · t. The scale is 2^(n −
// 1), so that the largest finite results have one too; it is 0 at the lower end.
static Val split_exponent(Emitter *e, Val x, double sign, Val *scale) {
  // Adding this rounds to an integer and leaves the scale's biased exponent in the low bits.
  const double rounder = 0x1.8p23 + EXPONENT_BIAS - 1;
  Val shifted = emit_fma(e, x, real(e, x, sign * M_LOG2E), real(e, x, rounder));
  Val exponent = bits_as(e, DTYPE_I32, shifted);
  *scale =
      bits_as(e, DTYPE_F32, LLVMBuildShl(e->builder, exponent, integer(e, x, MANTISSA_BITS), ""));
  Val n = op_number(e, SCALAR_SUB, shifted, rounder);
  if (e->cpu->has_fma) {
    return emit_fma(e, n, real(e, x, -sign * M_LN2), x);
  }
  return emit_fma(e, n, real(e, x, -sign * LN2_LOW),
                  emit_fma(e, n, real(e, x, -sign * LN2_HIGH), x));
}

// The polynomial and the scale whose product is exp(sign · x).
static void exp_factors(Emitter *e, Val x, double sign, Val *factors) {
  Coefficients series = {6,
                         {1, 0.999999702, 0.499991477, 0.166676372, 0.0418980978, 0.00829028338}};
  for (int odd = 1; odd < series.count; odd += 2) {
    series.items[odd] *= sign;
  }
  factors[0] = polynomial(e, split_exponent(e, x, sign, &factors[1]), series, 2);
}

// A negation, as in the logistic function, goes into the constants.
void emit_exp_factors(Emitter *e, Val x, Val *factors) {
  if (LLVMIsAInstruction(x) && LLVMGetInstructionOpcode(x) == LLVMFNeg) {
    exp_factors(e, clamp(e, LLVMGetOperand(x, 0), -EXP_MOST, -EXP_LEAST), -1, factors);
  } else {
    exp_factors(e, clamp(e, x, EXP_LEAST, EXP_MOST), 1, factors);
  }
}

Val emit_exp_of_negative(Emitter *e, Val x) {
  Val factors[2];
  exp_factors(e, op_number(e, SCALAR_MAX, x, EXP_LEAST), 1, factors);
  return op(e, SCALAR_MUL, factors[0], factors[1]);
}

static Val vector_exp(Emitter *e, Val x) {
  Val factors[2];
  emit_exp_factors(e, x, factors);
  return op(e, SCALAR_MUL, factors[0], factors[1]);
}

// 2 · (scale · (e^t − 1) + (scale − 1/2)), which is e^t − 1 itself near 0.
static Val vector_expm1(Emitter *e, Val x) {
  const Coefficients series = {5, {0.5, 0.166665435, 0.0416662805, 0.00836660154, 0.0013946481}};
  Val scale;
  Val t = split_exponent(e, clamp(e, x, EXP_LEAST, EXP_MOST), 1, &scale);
  Val small = emit_fma(e, op(e, SCALAR_MUL, t, t), polynomial(e, t, series, 1), t);
  Val half = emit_fma(e, scale, small, op_number(e, SCALAR_SUB, scale, 0.5));
  return op(e, SCALAR_ADD, half, half);
}

// x = 2^n · m with m in [√½, √2), and log m = 2 atanh s for s = (m − 1) / (m + 1).
static Val vector_log(Emitter *e, Val x) {
  const Coefficients series = {4, {2, 0.666667759, 0.399775267, 0.298721522}};
  const int64_t root_half_bits = 0x3f3504f3;
  LLVMBuilderRef builder = e->builder;
  Val tiny = op_number(e, SCALAR_LESS, x, 0x1p-126);
  Val bits = bits_as(e, DTYPE_I32, emit_select(e, tiny, op_number(e, SCALAR_MUL, x, 0x1p24), x));
  Val exponent = LLVMBuildSub(builder, bits, integer(e, x, root_half_bits), "");
  exponent = LLVMBuildAShr(builder, exponent, integer(e, x, MANTISSA_BITS), "");
  Val removed = LLVMBuildShl(builder, exponent, integer(e, x, MANTISSA_BITS), "");
  Val m = bits_as(e, DTYPE_F32, LLVMBuildSub(builder, bits, removed, ""));
  Val n = emit_convert(e, exponent, DTYPE_I32, DTYPE_F32);
  n = op(e, SCALAR_SUB, n, emit_select(e, tiny, real(e, x, 24), real(e, x, 0)));

  Val s = op(e, SCALAR_DIV, op_number(e, SCALAR_SUB, m, 1), op_number(e, SCALAR_ADD, m, 1));
  Val result = emit_fma(e, s, polynomial(e, op(e, SCALAR_MUL, s, s), series, 1),
                        op_number(e, SCALAR_MUL, n, LN2_LOW));
  result = emit_fma(e, n, real(e, x, LN2_HIGH), result);
  result = emit_select(e, op_number(e, SCALAR_LESS, x, INFINITY), result, x);
  result = emit_select(e, op_number(e, SCALAR_EQUAL, x, 0), real(e, x, -INFINITY), result);
  return emit_select(e, op_number(e, SCALAR_LESS, x, 0), real(e, x, NAN), result);
}

// The logarithm of the rounded sum, plus the first-order term of what rounding took away.
static Val vector_log1p(Emitter *e, Val x) {
  Val sum = op_number(e, SCALAR_ADD, x, 1);
  Val lost = op(e, SCALAR_DIV, op(e, SCALAR_SUB, x, op_number(e, SCALAR_SUB, sum, 1)), sum);
  lost = emit_select(e, op(e, SCALAR_EQUAL, lost, lost), lost, real(e, x, 0));
  return op(e, SCALAR_ADD, vector_log(e, sum), lost);
}

// x · P(x²) / Q(x²) for an odd function that rounds to ±1 from `end` on. The ratio is stretched by
// a hair there, so that the last clamp makes it exactly that.
static Val saturating_ratio(Emitter *e, Val x, double end, Coefficients above, Coefficients below) {
  x = clamp(e, x, -end, end);
  Val square = op(e, SCALAR_MUL, x, x);
  below.items[below.count - 1] *= 1 - 0x1p-19;
  Val top = op(e, SCALAR_MUL, x, polynomial(e, square, above, 1));
  return clamp(e, op(e, SCALAR_DIV, top, polynomial(e, square, below, 1)), -1, 1);
}

static Val vector_tanh(Emitter *e, Val x) {
  const Coefficients above = {5, {1, 0.133744761, 0.00348781282, 2.0481215e-05, 1.31775586e-08}};
  const Coefficients below = {5, {1, 0.467077911, 0.0258473959, 0.000327292306, 7.70406132e-07}};
  return saturating_ratio(e, x, 9.1, above, below);
}

static Val vector_erf(Emitter *e, Val x) {
  const Coefficients above = {
      6, {1.12837911, 0.193545431, 0.0531018004, 0.00388336182, 0.00028456669, 1.98678413e-06}};
  const Coefficients below = {
      6, {1, 0.504857719, 0.115350157, 0.015207286, 0.0011855762, 3.74202355e-05}};
  return saturating_ratio(e, x, 4, above, below);
}

// With x + phase · π = k · π + r, the result is ±sin r. The split is made in f64, which is exact
// enough up to 2^23; beyond that, libm takes over.
static Val vector_sine(Emitter *e, ScalarOp scalar, Val x) {
  const Coefficients series = {5,
                               {1, -0.166666597, 0.00833306462, -0.000198095047, 2.60555157e-06}};
  const double pi_high = 0x1.921fb54p1;
  const double pi_low = 0x1.10b4611a62633p-29;
  int lanes = emit_lanes(x);
  Val phase = emit_real(e, DTYPE_F64, lanes, scalar == SCALAR_COS ? 0.5 : 0);
  Val wide = emit_convert(e, x, DTYPE_F32, DTYPE_F64);
  Val k = emit_fma(e, wide, emit_real(e, DTYPE_F64, lanes, M_1_PI), phase);
  k = emit_scalar(e, SCALAR_ROUND, DTYPE_F64, &k);
  Val turns = emit_scalar(e, SCALAR_SUB, DTYPE_F64, (Val[]){k, phase});
  wide = emit_fma(e, turns, emit_real(e, DTYPE_F64, lanes, -pi_high), wide);
  wide = emit_fma(e, turns, emit_real(e, DTYPE_F64, lanes, -pi_low), wide);
  Val r = emit_convert(e, wide, DTYPE_F64, DTYPE_F32);
  Val sine = op(e, SCALAR_MUL, r, polynomial(e, op(e, SCALAR_MUL, r, r), series, 1));

  Val parity = op_number(e, SCALAR_ADD, emit_convert(e, k, DTYPE_F64, DTYPE_F32), 0x1.8p23);
  Val sign = LLVMBuildShl(e->builder, bits_as(e, DTYPE_I32, parity), integer(e, x, 31), "");
  Val result =
      bits_as(e, DTYPE_F32, LLVMBuildXor(e->builder, bits_as(e, DTYPE_I32, sine), sign, ""));
  Val large = op_number(e, SCALAR_GREATER, op(e, SCALAR_ABS, x, x), 0x1p23);
  Branch rare = branch_begin(e, emit_any_lane(e, large), &result, 1);
  // The other lanes keep their bits, since they may belong to other samples.
  result = emit_select(e, large, emit_scalar(e, scalar, DTYPE_F32, &x), result);
  branch_end(e, &rare);
  return result;
}

Val emit_fast_scalar(Emitter *e, ScalarOp scalar, DType dtype, const Val *operands) {
  switch (dtype == DTYPE_F32 ? scalar : SCALAR_COUNT) {
  case SCALAR_EXP:
    return vector_exp(e, operands[0]);
  case SCALAR_EXPM1:
    return vector_expm1(e, operands[0]);
  case SCALAR_LOG:
    return vector_log(e, operands[0]);
  case SCALAR_LOG1P:
    return vector_log1p(e, operands[0]);
  case SCALAR_TANH:
    return vector_tanh(e, operands[0]);
  case SCALAR_ERF:
    return vector_erf(e, operands[0]);
  case SCALAR_SIN:
  case SCALAR_COS:
    return vector_sine(e, scalar, operands[0]);
  default:
    return emit_scalar(e, scalar, dtype, operands);
  }
}
