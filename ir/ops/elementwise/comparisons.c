// Ops that compare, choose between or combine the bits of elements.
#include "ir/ops/maps.h"
#include "ir/sources.h"

#include <math.h>

#define COMPARISON(scalar_op)                                                                      \
  .exposure = EXPOSE_SYNTAX, BINARY_MAP(scalar_op), .gradient = gradient_none

const OpDef op_equal = {
    .name = "equal",
    .summary = "`a == b`.",
    COMPARISON(SCALAR_EQUAL),
    .onnx = "Equal",
};

const OpDef op_not_equal = {
    .name = "not_equal",
    .summary = "`a != b`.",
    COMPARISON(SCALAR_NOT_EQUAL),
};

const OpDef op_less = {
    .name = "less",
    .summary = "`a < b`.",
    COMPARISON(SCALAR_LESS),
    .onnx = "Less",
};

const OpDef op_less_equal = {
    .name = "less_equal",
    .summary = "`a <= b`.",
    COMPARISON(SCALAR_LESS_EQUAL),
    .onnx = "LessOrEqual",
};

const OpDef op_greater = {
    .name = "greater",
    .summary = "`a > b`.",
    COMPARISON(SCALAR_GREATER),
    .onnx = "Greater",
};

const OpDef op_greater_equal = {
    .name = "greater_equal",
    .summary = "`a >= b`.",
    COMPARISON(SCALAR_GREATER_EQUAL),
    .onnx = "GreaterOrEqual",
};

static bool where_infer(Builder *b, Node *node) {
  Type condition = node->inputs[0]->type;
  if (condition.dtype != DTYPE_BOOL) {
    ir_fail(b, "where needs a bool condition, but got %s", type_text(b->arena, condition));
    return ir_hint(b, "compare it, as in where(c != 0, a, b)");
  }
  return add_broadcast_result(b, node, promoted_dtype(node->inputs + 1, 2));
}

static void where_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *dy = g->of_results[0];
  if (g->wanted[1]) {
    gradient_give(g, node, 1, ir_keep_where(b, node->inputs[0], dy));
  }
  if (g->wanted[2]) {
    gradient_give(g, node, 2, ir_where(b, node->inputs[0], ir_number_like(b, dy, 0), dy));
  }
}

const OpDef op_where = {
    .name = "where",
    .summary = "`a` where the condition holds, else `b`.",
    .params = PARAMS(OPERAND(c), OPERAND(a), OPERAND(b)),
    .infer = where_infer,
    .gradient = where_gradient,
    .primitive = PRIMITIVE_MAP,
    .scalar = SCALAR_SELECT,
    .onnx = "Where",
};

// The winner takes the gradient, and a tie splits it.
static void extreme_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *dy = g->of_results[0];
  ScalarOp holds = node->op->scalar == SCALAR_MAX ? SCALAR_GREATER_EQUAL : SCALAR_LESS_EQUAL;
  Value *tie = ir_binary(b, SCALAR_EQUAL, node->inputs[0], node->inputs[1]);
  Value *share = ir_where(b, tie, ir_mul_number(b, dy, 0.5), dy);
  for (int i = 0; i < 2; i++) {
    if (g->wanted[i]) {
      Value *chosen = ir_binary(b, holds, node->inputs[i], node->inputs[1 - i]);
      gradient_give(g, node, i, ir_keep_where(b, chosen, share));
    }
  }
}

const OpDef op_maximum = {
    .name = "maximum",
    .summary = "The larger of each pair of elements.",
    BINARY_MAP(SCALAR_MAX),
    .gradient = extreme_gradient,
    .onnx = "Max",
};

const OpDef op_minimum = {
    .name = "minimum",
    .summary = "The smaller of each pair of elements.",
    BINARY_MAP(SCALAR_MIN),
    .gradient = extreme_gradient,
    .onnx = "Min",
};

static bool is_fractional(Number bound) {
  return isfinite(bound) && bound != floorl(bound);
}

static bool clamp_infer(Builder *b, Node *node) {
  const ClampAttrs *clamp = node->attrs;
  Type x = node->inputs[0]->type;
  bool promotes =
      !dtype_is_float(x.dtype) && (is_fractional(clamp->min) || is_fractional(clamp->max));
  return ir_add_result(b, node, promotes ? DTYPE_F32 : x.dtype, x.shape);
}

static Cost clamp_cost(Calc *calc, const Node *node) {
  const ClampAttrs *clamp = node->attrs;
  return cost_per_element(calc, node, !isnan(clamp->min) + !isnan(clamp->max));
}

static void clamp_decompose(Builder *b, const Node *node, Value **results) {
  const ClampAttrs *clamp = node->attrs;
  Value *y = ir_promoted_input(b, node, 0);
  if (!isnan(clamp->min)) {
    y = ir_with_number(b, SCALAR_MAX, y, clamp->min);
  }
  results[0] = isnan(clamp->max) ? y : ir_with_number(b, SCALAR_MIN, y, clamp->max);
}

// An element that lies exactly on a bound gets none.
static void clamp_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  const ClampAttrs *clamp = node->attrs;
  Value *y = node_result(node);
  Value *dx = g->of_results[0];
  if (!isnan(clamp->min)) {
    dx = ir_keep_where(b, ir_with_number(b, SCALAR_GREATER, y, clamp->min), dx);
  }
  if (!isnan(clamp->max)) {
    dx = ir_keep_where(b, ir_with_number(b, SCALAR_LESS, y, clamp->max), dx);
  }
  gradient_give(g, node, 0, dx);
}

const OpDef op_clamp = {
    .name = "clamp",
    .summary = "Limits each element to the bounds that are given.",
    .params = PARAMS(OPERAND(x), ATTRIBUTE(ClampAttrs, min, PARAM_NUMBER, .fallback = "none"),
                     ATTRIBUTE(ClampAttrs, max, PARAM_NUMBER, .fallback = "none")),
    .attrs_size = sizeof(ClampAttrs),
    .infer = clamp_infer,
    .cost = clamp_cost,
    .decompose = clamp_decompose,
    .gradient = clamp_gradient,
};

const OpDef op_bitwise_and = {
    .name = "bitwise_and",
    .summary = "The bits set in both; of bools, `a and b`.",
    BINARY_MAP(SCALAR_AND),
    .gradient = gradient_none,
};

const OpDef op_bitwise_or = {
    .name = "bitwise_or",
    .summary = "The bits set in either; of bools, `a or b`.",
    BINARY_MAP(SCALAR_OR),
    .gradient = gradient_none,
};

const OpDef op_bitwise_xor = {
    .name = "bitwise_xor",
    .summary = "The bits set in exactly one.",
    BINARY_MAP(SCALAR_XOR),
    .gradient = gradient_none,
};

const OpDef op_bitwise_not = {
    .name = "bitwise_not",
    .summary = "Every bit flipped; of bools, `not x`.",
    UNARY_MAP(SCALAR_NOT),
    .gradient = gradient_none,
};

const OpDef op_shift_left = {
    .name = "shift_left",
    .summary = "The bits of `a`, moved up by `b`.",
    .exposure = EXPOSE_INTERNAL,
    BINARY_MAP(SCALAR_SHIFT_LEFT),
    .gradient = gradient_none,
};

const OpDef op_shift_right = {
    .name = "shift_right",
    .summary = "The bits of `a`, moved down by `b`.",
    .exposure = EXPOSE_INTERNAL,
    BINARY_MAP(SCALAR_SHIFT_RIGHT),
    .gradient = gradient_none,
};

const OpFamily comparisons_family = {
    .title = "Comparison and selection",
    .ops = OPS(&op_equal, &op_not_equal, &op_less, &op_less_equal, &op_greater, &op_greater_equal,
               &op_where, &op_maximum, &op_minimum, &op_clamp, &op_bitwise_and, &op_bitwise_or,
               &op_bitwise_xor, &op_bitwise_not, &op_shift_left, &op_shift_right),
};
