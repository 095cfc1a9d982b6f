// `quantize` and `dequantize`. A scale and a zero point broadcast against the tensor, so that there
// can be one in all, or one for each channel.
#include "ir/ops/quantize.h"

#include "ir/ops/elementwise.h"
#include "ir/ops/products.h"
#include "ir/sources.h"

#include <math.h>

enum { X, SCALE, ZERO_POINT, MOST_BITS = 32 };

Value *ir_round_to_integers(Builder *b, Value *x, Value *zero_point, DType dtype) {
  zero_point = zero_point ? ir_cast(b, zero_point, x->type.dtype) : NULL;
  x = ir_unary(b, SCALAR_ROUND, x);
  x = zero_point ? ir_add(b, x, zero_point) : x;
  double range = ldexp(1, dtype_bits(dtype)), least = dtype_is_signed(dtype) ? -range / 2 : 0;
  return ir_cast(b, ir_apply(b, &op_clamp, &((ClampAttrs){least, least + range - 1}), x), dtype);
}

Value *ir_quantize_in_steps(Builder *b, Value *x, Value *scale, Value *zero_point, DType dtype) {
  return ir_round_to_integers(b, ir_div(b, ir_cast(b, x, scale->type.dtype), scale), zero_point,
                              dtype);
}

Value *ir_dequantize_in_steps(Builder *b, Value *x, Value *scale, Value *zero_point) {
  if (zero_point) {
    bool fits_i32 = x->type.dtype == DTYPE_I32 || dtype_bits(x->type.dtype) < MOST_BITS;
    DType exact = fits_i32 ? DTYPE_I32 : DTYPE_I64;
    x = ir_cast(b, x, exact);
    x = ir_sub(b, x, ir_cast(b, zero_point, exact));
  }
  return ir_mul(b, ir_cast(b, x, scale->type.dtype), scale);
}

static bool check_parameters(Builder *b, const Node *node) {
  double number = 0; // A plain number takes the type of `x`.
  const Value *zero = node->inputs[ZERO_POINT];
  bool is_whole = !zero || (value_is_number(zero, &number) && number == rint(number));
  if (!ir_require_float(b, node, SCALE) || !(is_whole || ir_require_integer(b, node, ZERO_POINT))) {
    return false;
  }
  for (int i = SCALE; i <= ZERO_POINT; i++) {
    if (node->inputs[i] && !broadcasts_to(node_input_shape(node, i), node_input_shape(node, X))) {
      return ir_fail(b, "the %s of %s is %s, which does not broadcast to %s",
                     node->op->params[i].name, node->op->name,
                     shape_text(b->arena, node_input_shape(node, i)),
                     shape_text(b->arena, node_input_shape(node, X)));
    }
  }
  return true;
}

static bool quantize_infer(Builder *b, Node *node) {
  DType dtype = ((const QuantizeAttrs *)node->attrs)->dtype;
  if (dtype_is_float(dtype) || dtype == DTYPE_BOOL || dtype_bits(dtype) > MOST_BITS) {
    return ir_fail(b, "quantize gives integers of up to %d bits, not %s", MOST_BITS,
                   dtype_name(dtype));
  }
  double number = 0;
  const Value *zero = node->inputs[ZERO_POINT];
  if (zero && (value_is_number(zero, &number) ? (double)dtype_saturate(dtype, number) != number
                                              : zero->type.dtype != dtype)) {
    return ir_fail(b, "quantize gives %s, so its zero point must be one too", dtype_name(dtype));
  }
  return ir_require_float(b, node, X) && check_parameters(b, node) &&
         ir_add_result(b, node, dtype, node_input_shape(node, X));
}

// A division, a rounding, the two comparisons of a clamp, and adding a zero point.
static Cost quantize_cost(Calc *calc, const Node *node) {
  return cost_per_element(calc, node, node->inputs[ZERO_POINT] ? 5 : 4);
}

static void quantize_decompose(Builder *b, const Node *node, Value **results) {
  Value *const *in = node->inputs;
  Value *scale = ir_cast(b, in[SCALE], dtype_promote(in[X]->type.dtype, in[SCALE]->type.dtype));
  results[0] = ir_quantize_in_steps(b, in[X], scale, in[ZERO_POINT], node_result(node)->type.dtype);
}

const OpDef op_quantize = {
    .name = "quantize",
    .summary = "`round(x / scale) + zero_point`, clamped to the range of an integer type.",
    .params = PARAMS(OPERAND(x), OPERAND(scale), OPTIONAL_OPERAND(zero_point),
                     ATTRIBUTE(QuantizeAttrs, dtype, PARAM_DTYPE, .fallback = "\"i8\"")),
    .attrs_size = sizeof(QuantizeAttrs),
    .infer = quantize_infer,
    .cost = quantize_cost,
    .decompose = quantize_decompose,
    .gradient = gradient_none,
};

static bool dequantize_infer(Builder *b, Node *node) {
  return ir_require_integer(b, node, X) && check_parameters(b, node) &&
         ir_add_result(b, node, node->inputs[SCALE]->type.dtype, node_input_shape(node, X));
}

// The zero point is subtracted in integers.
static Cost dequantize_cost(Calc *calc, const Node *node) {
  return cost_per_element(calc, node, 1);
}

static void dequantize_decompose(Builder *b, const Node *node, Value **results) {
  Value *x = node->inputs[X];
  x = x->type.dtype == DTYPE_I32 ? ir_cast(b, x, DTYPE_I64) : x; // The difference may not fit.
  results[0] = ir_dequantize_in_steps(b, x, node->inputs[SCALE], node->inputs[ZERO_POINT]);
}

const OpDef op_dequantize = {
    .name = "dequantize",
    .summary = "`(x - zero_point) * scale`, in the scale's type.",
    .params = PARAMS(OPERAND(x), OPERAND(scale), OPTIONAL_OPERAND(zero_point)),
    .infer = dequantize_infer,
    .cost = dequantize_cost,
    .decompose = dequantize_decompose,
};

const OpFamily quantize_family = {.title = "Quantisation",
                                  .ops = OPS(&op_quantize, &op_dequantize)};
