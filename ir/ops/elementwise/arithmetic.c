// The arithmetic operators, and sums and differences of whole tensors.
#include "ir/ops/maps.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"
#include "ir/sources.h"

static void add_gradient(Gradients *g, const Node *node) {
  for (int i = 0; i < node->input_count; i++) {
    gradient_give(g, node, i, g->of_results[0]);
  }
}

const OpDef op_add = {
    .name = "add",
    .summary = "`a + b`.",
    .exposure = EXPOSE_SYNTAX,
    BINARY_MAP(SCALAR_ADD),
    .gradient = add_gradient,
    .onnx = "Add",
};

// Negates after summing over the broadcast axes, when there are fewer elements.
static void give_negated(Gradients *g, const Node *node, int index, Value *gradient) {
  Value *summed = ir_sum_to_shape(g->builder, gradient, node_input_shape(node, index));
  gradient_give(g, node, index, ir_neg(g->builder, summed));
}

void gradient_give_difference(Gradients *g, const Node *node, Value *gradient) {
  gradient_give(g, node, 0, gradient);
  if (g->wanted[1]) {
    give_negated(g, node, 1, gradient);
  }
}

static void sub_gradient(Gradients *g, const Node *node) {
  gradient_give_difference(g, node, g->of_results[0]);
}

const OpDef op_sub = {
    .name = "sub",
    .summary = "`a - b`.",
    .exposure = EXPOSE_SYNTAX,
    BINARY_MAP(SCALAR_SUB),
    .gradient = sub_gradient,
    .onnx = "Sub",
};

static void neg_gradient(Gradients *g, const Node *node) {
  give_negated(g, node, 0, g->of_results[0]);
}

const OpDef op_neg = {
    .name = "neg",
    .summary = "`-x`.",
    .exposure = EXPOSE_SYNTAX,
    UNARY_MAP(SCALAR_NEG),
    .gradient = neg_gradient,
    .onnx = "Neg",
};

static void mul_gradient(Gradients *g, const Node *node) {
  for (int i = 0; i < 2; i++) {
    if (g->wanted[i]) {
      gradient_give(g, node, i, ir_mul(g->builder, g->of_results[0], node->inputs[1 - i]));
    }
  }
}

const OpDef op_mul = {
    .name = "mul",
    .summary = "`a * b`.",
    .exposure = EXPOSE_SYNTAX,
    BINARY_MAP(SCALAR_MUL),
    .gradient = mul_gradient,
    .onnx = "Mul",
};

static void div_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *quotient = ir_div(b, g->of_results[0], node->inputs[1]);
  gradient_give(g, node, 0, quotient);
  if (g->wanted[1]) {
    give_negated(g, node, 1, ir_mul(b, quotient, node_result(node)));
  }
}

const OpDef op_div = {
    .name = "div",
    .summary = "`a / b`, which is a float also for integers.",
    .exposure = EXPOSE_SYNTAX,
    .params = PARAMS(OPERAND(a), OPERAND(b)),
    .infer = infer_like_exp,
    .cost = cost_of_map,
    .gradient = div_gradient,
    .primitive = PRIMITIVE_MAP,
    .scalar = SCALAR_DIV,
    .onnx = "Div",
};

const OpDef op_truncated_div = {
    .name = "truncated_div",
    .summary = "The quotient of two integers, rounded towards zero.",
    .exposure = EXPOSE_INTERNAL,
    BINARY_MAP(SCALAR_DIV),
    .gradient = gradient_none,
};

// Both kinds of remainder are a − q·b for a whole q that does not vary smoothly.
static void remainder_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  gradient_give(g, node, 0, g->of_results[0]);
  if (g->wanted[1]) {
    Value *multiple = ir_sub(b, node->inputs[0], node_result(node));
    Value *quotient = ir_div(b, multiple, node->inputs[1]);
    give_negated(g, node, 1, ir_mul(b, g->of_results[0], quotient));
  }
}

const OpDef op_fmod = {
    .name = "fmod",
    .summary = "The remainder with the sign of `a`.",
    BINARY_MAP(SCALAR_REM),
    .gradient = remainder_gradient,
};

// Where rounding the quotient down differs from truncating it.
static Value *signs_differ(Builder *b, Value *remainder, Value *divisor) {
  if (dtype_is_float(remainder->type.dtype)) {
    return ir_with_number(b, SCALAR_LESS, ir_mul(b, remainder, divisor), 0);
  }
  Value *differ = ir_with_number(b, SCALAR_LESS, ir_binary(b, SCALAR_XOR, remainder, divisor), 0);
  return ir_binary(b, SCALAR_AND, differ, ir_with_number(b, SCALAR_NOT_EQUAL, remainder, 0));
}

static Cost mod_cost(Calc *calc, const Node *node) {
  return cost_per_element(calc, node, 4);
}

static void mod_decompose(Builder *b, const Node *node, Value **results) {
  Value *dividend = ir_promoted_input(b, node, 0);
  Value *divisor = ir_promoted_input(b, node, 1);
  Value *remainder = ir_binary(b, SCALAR_REM, dividend, divisor);
  Value *wraps = signs_differ(b, remainder, divisor);
  results[0] = ir_where(b, wraps, ir_add(b, remainder, divisor), remainder);
}

const OpDef op_mod = {
    .name = "mod",
    .summary = "`a % b`, with the sign of `b`.",
    .exposure = EXPOSE_SYNTAX,
    .params = PARAMS(OPERAND(a), OPERAND(b)),
    .infer = infer_like_sum,
    .cost = mod_cost,
    .decompose = mod_decompose,
    .gradient = remainder_gradient,
};

static void floor_div_decompose(Builder *b, const Node *node, Value **results) {
  Value *dividend = ir_promoted_input(b, node, 0);
  Value *divisor = ir_promoted_input(b, node, 1);
  Value *quotient = ir_binary(b, SCALAR_DIV, dividend, divisor);
  if (dtype_is_float(quotient->type.dtype)) {
    results[0] = ir_unary(b, SCALAR_FLOOR, quotient);
    return;
  }
  Value *remainder = ir_binary(b, SCALAR_REM, dividend, divisor);
  results[0] = ir_sub(b, quotient, signs_differ(b, remainder, divisor));
}

const OpDef op_floor_div = {
    .name = "floor_div",
    .summary = "`a // b`: the quotient, rounded down.",
    .exposure = EXPOSE_SYNTAX,
    .params = PARAMS(OPERAND(a), OPERAND(b)),
    .infer = infer_like_sum,
    .cost = cost_two_per_element,
    .decompose = floor_div_decompose,
    .gradient = gradient_none,
};

// The slope of base ** exponent along the base. It is 0 where the exponent is, even at base 0.
static Value *pow_slope(Builder *b, Value *base, Value *exponent) {
  double number;
  if (!value_is_number(exponent, &number)) {
    Value *power = ir_binary(b, SCALAR_POW, base, ir_add_number(b, exponent, -1));
    Value *slope = ir_mul(b, exponent, power);
    return ir_keep_where(b, ir_with_number(b, SCALAR_NOT_EQUAL, exponent, 0), slope);
  }
  if (number == 0 || number == 1) {
    return exponent;
  }
  return ir_mul(b, number == 2 ? base : ir_with_number(b, SCALAR_POW, base, number - 1), exponent);
}

static void pow_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *base = ir_promoted_input(b, node, 0);
  if (g->wanted[0]) {
    Value *slope = pow_slope(b, base, ir_promoted_input(b, node, 1));
    gradient_give(g, node, 0, ir_mul(b, g->of_results[0], slope));
  }
  if (g->wanted[1]) {
    Value *logarithm = ir_unary(b, SCALAR_LOG, base);
    Value *finite = ir_keep_where(b, ir_with_number(b, SCALAR_NOT_EQUAL, base, 0), logarithm);
    gradient_give(g, node, 1, ir_mul(b, g->of_results[0], ir_mul(b, node_result(node), finite)));
  }
}

const OpDef op_pow = {
    .name = "pow",
    .summary = "`a ** b`.",
    .exposure = EXPOSE_SYNTAX,
    BINARY_MAP(SCALAR_POW),
    .gradient = pow_gradient,
    .onnx = "Pow",
};

static void squared_difference_decompose(Builder *b, const Node *node, Value **results) {
  Value *difference = ir_sub(b, node->inputs[0], node->inputs[1]);
  results[0] = ir_mul(b, difference, difference);
}

static void squared_difference_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *difference = ir_sub(b, node->inputs[0], node->inputs[1]);
  gradient_give_difference(g, node, ir_mul(b, difference, ir_mul_number(b, g->of_results[0], 2)));
}

const OpDef op_squared_difference = {
    .name = "squared_difference",
    .summary = "`(a - b) ** 2`.",
    .params = PARAMS(OPERAND(a), OPERAND(b)),
    .infer = infer_like_sum,
    .cost = cost_two_per_element,
    .decompose = squared_difference_decompose,
    .gradient = squared_difference_gradient,
};

static bool add_n_infer(Builder *b, Node *node) {
  if (node->input_count == 0) {
    return ir_fail(b, "add_n needs at least one tensor, but the list is empty");
  }
  return infer_like_sum(b, node);
}

static Cost add_n_cost(Calc *calc, const Node *node) {
  return cost_per_element(calc, node, node->input_count - 1);
}

static void add_n_decompose(Builder *b, const Node *node, Value **results) {
  Value *total = ir_expand(b, ir_promoted_input(b, node, 0), node_shape(node));
  for (int i = 1; i < node->input_count; i++) {
    total = ir_add(b, total, node->inputs[i]);
  }
  results[0] = total;
}

const OpDef op_add_n = {
    .name = "add_n",
    .summary = "The sum of a list of tensors.",
    .params = PARAMS({.name = "list", .kind = PARAM_TENSORS}),
    .infer = add_n_infer,
    .cost = add_n_cost,
    .decompose = add_n_decompose,
    .gradient = add_gradient,
    .onnx = "Sum",
};

const OpFamily arithmetic_family = {
    .title = "Arithmetic",
    .ops = OPS(&op_add, &op_sub, &op_neg, &op_mul, &op_div, &op_floor_div, &op_mod, &op_pow,
               &op_fmod, &op_truncated_div, &op_squared_difference, &op_add_n),
};
