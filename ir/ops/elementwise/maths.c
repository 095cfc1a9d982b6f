// Mathematical functions of one element.
#include "ir/ops/maps.h"

#include <math.h>

static void abs_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *x = node->inputs[0];
  Value *negated = ir_neg(b, g->of_results[0]);
  Value *below = ir_keep_where(b, ir_with_number(b, SCALAR_LESS, x, 0), negated);
  Value *positive = ir_with_number(b, SCALAR_GREATER, x, 0);
  gradient_give(g, node, 0, ir_where(b, positive, g->of_results[0], below));
}

const OpDef op_abs = {
    .name = "abs",
    .summary = "The absolute value.",
    UNARY_MAP(SCALAR_ABS),
    .gradient = abs_gradient,
    .onnx = "Abs",
};

const OpDef op_floor = {
    .name = "floor",
    .summary = "Rounds down.",
    UNARY_MAP(SCALAR_FLOOR),
    .gradient = gradient_none,
    .onnx = "Floor",
};

const OpDef op_round = {
    .name = "round",
    .summary = "Rounds to the nearest whole number, and halves to the even one.",
    UNARY_MAP(SCALAR_ROUND),
    .gradient = gradient_none,
    .onnx = "Round",
};

static void square_decompose(Builder *b, const Node *node, Value **results) {
  Value *x = ir_promoted_input(b, node, 0);
  results[0] = ir_mul(b, x, x);
}

static void square_gradient(Gradients *g, const Node *node) {
  gradient_give_slope(g, node, ir_mul_number(g->builder, node->inputs[0], 2));
}

static const OpDef op_square = {
    .name = "square",
    .summary = "`x * x`.",
    .params = PARAMS(OPERAND(x)),
    .infer = infer_like_sum,
    .cost = cost_one_per_element,
    .decompose = square_decompose,
    .gradient = square_gradient,
};

static void give_divided(Gradients *g, const Node *node, Value *divisor) {
  gradient_give(g, node, 0, ir_div(g->builder, g->of_results[0], divisor));
}

static void sqrt_gradient(Gradients *g, const Node *node) {
  give_divided(g, node, ir_mul_number(g->builder, node_result(node), 2));
}

const OpDef op_sqrt = {
    .name = "sqrt",
    .summary = "The square root.",
    UNARY_MAP(SCALAR_SQRT),
    .gradient = sqrt_gradient,
    .onnx = "Sqrt",
};

static void rsqrt_decompose(Builder *b, const Node *node, Value **results) {
  results[0] = ir_reciprocal(b, ir_unary(b, SCALAR_SQRT, node->inputs[0]));
}

static void rsqrt_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *y = node_result(node);
  gradient_give_slope(g, node, ir_mul_number(b, ir_mul(b, ir_mul(b, y, y), y), -0.5));
}

static const OpDef op_rsqrt = {
    .name = "rsqrt",
    .summary = "`1 / sqrt(x)`.",
    .params = PARAMS(OPERAND(x)),
    .infer = infer_like_exp,
    .cost = cost_two_per_element,
    .decompose = rsqrt_decompose,
    .gradient = rsqrt_gradient,
};

static void reciprocal_decompose(Builder *b, const Node *node, Value **results) {
  results[0] = ir_reciprocal(b, ir_promoted_input(b, node, 0));
}

static const OpDef op_reciprocal = {
    .name = "reciprocal",
    .summary = "`1 / x`.",
    .params = PARAMS(OPERAND(x)),
    .infer = infer_like_exp,
    .cost = cost_one_per_element,
    .decompose = reciprocal_decompose,
    .onnx = "Reciprocal",
};

static void exp_gradient(Gradients *g, const Node *node) {
  gradient_give_slope(g, node, node_result(node));
}

const OpDef op_exp = {
    .name = "exp",
    .summary = "The exponential.",
    UNARY_MAP(SCALAR_EXP),
    .gradient = exp_gradient,
    .onnx = "Exp",
};

static void expm1_gradient(Gradients *g, const Node *node) {
  gradient_give_slope(g, node, ir_add_number(g->builder, node_result(node), 1));
}

const OpDef op_expm1 = {
    .name = "expm1",
    .summary = "`exp(x) - 1`, accurate near 0.",
    UNARY_MAP(SCALAR_EXPM1),
    .gradient = expm1_gradient,
};

static void log_gradient(Gradients *g, const Node *node) {
  give_divided(g, node, node->inputs[0]);
}

const OpDef op_log = {
    .name = "log",
    .summary = "The natural logarithm.",
    UNARY_MAP(SCALAR_LOG),
    .gradient = log_gradient,
    .onnx = "Log",
};

static void log1p_gradient(Gradients *g, const Node *node) {
  give_divided(g, node, ir_add_number(g->builder, node->inputs[0], 1));
}

const OpDef op_log1p = {
    .name = "log1p",
    .summary = "`log(1 + x)`, accurate near 0.",
    UNARY_MAP(SCALAR_LOG1P),
    .gradient = log1p_gradient,
};

static void erf_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *x = node->inputs[0];
  Value *bell = ir_unary(b, SCALAR_EXP, ir_neg(b, ir_mul(b, x, x)));
  gradient_give_slope(g, node, ir_mul_number(b, bell, M_2_SQRTPI));
}

const OpDef op_erf = {
    .name = "erf",
    .summary = "The error function.",
    UNARY_MAP(SCALAR_ERF),
    .gradient = erf_gradient,
    .onnx = "Erf",
};

static void sin_gradient(Gradients *g, const Node *node) {
  gradient_give_slope(g, node, ir_unary(g->builder, SCALAR_COS, node->inputs[0]));
}

const OpDef op_sin = {
    .name = "sin",
    .summary = "The sine.",
    UNARY_MAP(SCALAR_SIN),
    .gradient = sin_gradient,
    .onnx = "Sin",
};

static void cos_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  gradient_give_slope(g, node, ir_neg(b, ir_unary(b, SCALAR_SIN, node->inputs[0])));
}

const OpDef op_cos = {
    .name = "cos",
    .summary = "The cosine.",
    UNARY_MAP(SCALAR_COS),
    .gradient = cos_gradient,
    .onnx = "Cos",
};

static void atan_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  give_divided(g, node, ir_add_number(b, ir_mul(b, node->inputs[0], node->inputs[0]), 1));
}

const OpDef op_atan = {
    .name = "atan",
    .summary = "The inverse tangent.",
    UNARY_MAP(SCALAR_ATAN),
    .gradient = atan_gradient,
    .onnx = "Atan",
};

const OpFamily maths_family = {
    .title = "Mathematical functions",
    .ops = OPS(&op_abs, &op_floor, &op_round, &op_square, &op_sqrt, &op_rsqrt, &op_reciprocal,
               &op_exp, &op_expm1, &op_log, &op_log1p, &op_erf, &op_sin, &op_cos, &op_atan),
};
