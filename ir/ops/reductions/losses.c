// Softmax and the losses. Those that take exponentials first subtract each row's largest element,
// so that none overflows; their gradient rules know that the shift changes nothing.
#include "ir/ops/activations.h"
#include "ir/ops/maps.h"
#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"
#include "ir/ops/products.h"
#include "ir/ops/reductions.h"

static Value *shifted_to_zero(Builder *b, Value *x, int64_t dim) {
  return ir_sub(b, x, ir_reduce(b, COMBINE_MAX, x, INTS(dim)));
}

static Value *log_sum_exp(Builder *b, Value *x, int64_t dim) {
  return ir_unary(b, SCALAR_LOG, ir_reduce(b, COMBINE_SUM, ir_unary(b, SCALAR_EXP, x), INTS(dim)));
}

static int64_t softmax_dim(const Node *node) {
  return ((const SoftmaxAttrs *)node->attrs)->dim;
}

static bool softmax_infer(Builder *b, Node *node) {
  SoftmaxAttrs *attrs = node->attrs;
  Shape x = node_input_shape(node, 0);
  if (!ir_resolve_axis(b, node, &attrs->dim, x.rank)) {
    return false;
  }
  if (shape_extent(x, (int)attrs->dim) == 0) {
    return ir_fail(b, "%s needs at least one element on axis %d, but got %s", node->op->name,
                   (int)attrs->dim, shape_text(b->arena, x));
  }
  return infer_like_float_input(b, node);
}

// A row of n costs 5n, less `saved`: its maximum and its sum each start from the first element.
static Cost softmax_rows_cost(Calc *calc, const Node *node, int64_t saved) {
  int dim = (int)softmax_dim(node);
  Shape x = node_shape(node);
  Size rows = shape_elements(calc, shape_without(calc->arena, x, dim));
  Size per_row = size_sub(calc, size_times(calc, 5, shape_dim(x, dim)), size_of(saved));
  return (Cost){.flops = size_mul(calc, rows, per_row)};
}

static Cost softmax_cost(Calc *calc, const Node *node) {
  return softmax_rows_cost(calc, node, 2);
}

static void softmax_decompose(Builder *b, const Node *node, Value **results) {
  int64_t dim = softmax_dim(node);
  Value *weights = ir_unary(b, SCALAR_EXP, shifted_to_zero(b, node->inputs[0], dim));
  results[0] = ir_div(b, weights, ir_reduce(b, COMBINE_SUM, weights, INTS(dim)));
}

static void softmax_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *y = node_result(node);
  Value *dy = g->of_results[0];
  Value *expected = ir_reduce(b, COMBINE_SUM, ir_mul(b, dy, y), INTS(softmax_dim(node)));
  gradient_give(g, node, 0, ir_mul(b, y, ir_sub(b, dy, expected)));
}

static const Param softmax_params[] = {
    OPERAND(x), ATTRIBUTE(SoftmaxAttrs, dim, PARAM_INT, .fallback = "-1"), {0}};

const OpDef op_softmax = {
    .name = "softmax",
    .summary = "`exp(x)`, scaled to sum to 1 along `dim`.",
    .params = softmax_params,
    .attrs_size = sizeof(SoftmaxAttrs),
    .infer = softmax_infer,
    .cost = softmax_cost,
    .decompose = softmax_decompose,
    .gradient = softmax_gradient,
};

static Cost log_softmax_cost(Calc *calc, const Node *node) {
  return softmax_rows_cost(calc, node, 1); // Each row also takes one logarithm.
}

static void log_softmax_decompose(Builder *b, const Node *node, Value **results) {
  Value *shifted = shifted_to_zero(b, node->inputs[0], softmax_dim(node));
  results[0] = ir_sub(b, shifted, log_sum_exp(b, shifted, softmax_dim(node)));
}

static void log_softmax_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *dy = g->of_results[0];
  Value *total = ir_reduce(b, COMBINE_SUM, dy, INTS(softmax_dim(node)));
  Value *share = ir_mul(b, ir_unary(b, SCALAR_EXP, node_result(node)), total);
  gradient_give(g, node, 0, ir_sub(b, dy, share));
}

const OpDef op_log_softmax = {
    .name = "log_softmax",
    .summary = "The logarithm of `softmax`.",
    .params = softmax_params,
    .attrs_size = sizeof(SoftmaxAttrs),
    .infer = softmax_infer,
    .cost = log_softmax_cost,
    .decompose = log_softmax_decompose,
    .gradient = log_softmax_gradient,
};

static bool add_loss_result(Builder *b, Node *node, DType dtype) {
  Shape x = node_input_shape(node, 0);
  if (shape_element_count(x) == 0) {
    return ir_fail(b, "%s needs at least one element, but got %s", node->op->name,
                   shape_text(b->arena, x));
  }
  return ir_add_result(b, node, dtype, (Shape){0});
}

static int class_axis(const Node *node) {
  return node_input_shape(node, 0).rank > 1;
}

static bool cross_entropy_infer(Builder *b, Node *node) {
  if (!ir_require_float(b, node, 0) || !ir_require_integer(b, node, 1)) {
    return false;
  }
  Shape logits = node_input_shape(node, 0);
  Shape labels = node_input_shape(node, 1);
  if (logits.rank == 0) {
    return ir_fail(b, "cross_entropy needs logits with an axis of classes, but got a scalar");
  }
  Shape expected = shape_without(b->arena, logits, class_axis(node));
  if (same_extents(labels, expected)) {
    return add_loss_result(b, node, node->inputs[0]->type.dtype);
  }
  ir_fail(b, "cross_entropy of logits %s needs labels %s, but got %s", shape_text(b->arena, logits),
          shape_text(b->arena, expected), shape_text(b->arena, labels));
  if (same_extents(labels, shape_without(b->arena, logits, -1))) {
    ir_hint(b, "the classes are on axis 1: move them there with transpose(1, -1)");
  }
  return false;
}

// A row of n costs 4n: n − 1 for its maximum and for its sum, n to shift and to exponentiate, a
// logarithm and a difference. The mean adds one for each row.
static Cost cross_entropy_cost(Calc *calc, const Node *node) {
  Size rows = shape_elements(calc, node_input_shape(node, 1));
  Size classes = shape_dim(node_input_shape(node, 0), class_axis(node));
  return (Cost){.flops = size_mul(calc, rows, size_plus(calc, size_times(calc, 4, classes), 1))};
}

static void cross_entropy_decompose(Builder *b, const Node *node, Value **results) {
  int axis = class_axis(node);
  Value *shifted = shifted_to_zero(b, node->inputs[0], axis);
  Value *chosen = ir_gather(b, shifted, axis, ir_unsqueeze(b, node->inputs[1], axis));
  results[0] = ir_mean(b, ir_sub(b, log_sum_exp(b, shifted, axis), chosen), (Ints){0}, false);
}

static void cross_entropy_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  int axis = class_axis(node);
  Value *logits = node->inputs[0];
  Walk along_classes = walk_whole(logits->type.shape);
  for (int i = 0; i < along_classes.rank; i++) {
    along_classes.axes[i].along = 0;
    along_classes.axes[i].step = i == axis;
  }
  Value *classes = ir_walk(b, ir_arange(b, shape_dim(logits->type.shape, axis)), &along_classes);
  Value *is_label = ir_binary(b, SCALAR_EQUAL, classes, ir_unsqueeze(b, node->inputs[1], axis));
  Value *error = ir_sub(b, ir_apply(b, &op_softmax, &(SoftmaxAttrs){axis}, logits), is_label);
  Size rows = shape_elements(b->calc, node_input_shape(node, 1));
  gradient_give(g, node, 0, ir_mul(b, error, ir_div_count(b, g->of_results[0], rows)));
}

const OpDef op_cross_entropy = {
    .name = "cross_entropy",
    .summary = "The mean of `-log_softmax(logits, 1)` at the classes that `labels` give.",
    .params = PARAMS(OPERAND(logits), OPERAND(labels)),
    .infer = cross_entropy_infer,
    .cost = cross_entropy_cost,
    .decompose = cross_entropy_decompose,
    .gradient = cross_entropy_gradient,
};

// Broadcasting here is nearly always a mistake, such as [n, 1] against [n].
static bool mse_loss_infer(Builder *b, Node *node) {
  Shape left = node_input_shape(node, 0);
  Shape right = node_input_shape(node, 1);
  if (!broadcasts_to(right, left)) {
    return ir_fail(b, "mse_loss cannot compare %s with %s: the second must broadcast to the first",
                   shape_text(b->arena, left), shape_text(b->arena, right));
  }
  return ir_require_float(b, node, 0) && add_loss_result(b, node, promoted_dtype(node->inputs, 2));
}

static Cost mse_loss_cost(Calc *calc, const Node *node) {
  return (Cost){.flops = size_times(calc, 3, shape_elements(calc, node_input_shape(node, 0)))};
}

static void mse_loss_decompose(Builder *b, const Node *node, Value **results) {
  Value *squares = ir_apply(b, &op_squared_difference, NULL, node->inputs[0], node->inputs[1]);
  results[0] = ir_mean(b, squares, (Ints){0}, false);
}

static void mse_loss_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Size count = shape_elements(b->calc, node_input_shape(node, 0));
  Value *scale = ir_div_count(b, ir_mul_number(b, g->of_results[0], 2), count);
  gradient_give_difference(g, node, ir_mul(b, ir_sub(b, node->inputs[0], node->inputs[1]), scale));
}

const OpDef op_mse_loss = {
    .name = "mse_loss",
    .summary = "The mean of `(a - b) ** 2`.",
    .params = PARAMS(OPERAND(a), OPERAND(b)),
    .infer = mse_loss_infer,
    .cost = mse_loss_cost,
    .decompose = mse_loss_decompose,
    .gradient = mse_loss_gradient,
};

static bool l2_loss_infer(Builder *b, Node *node) {
  return ir_require_float(b, node, 0) && add_loss_result(b, node, node->inputs[0]->type.dtype);
}

static Cost l2_loss_cost(Calc *calc, const Node *node) {
  return (Cost){.flops = size_times(calc, 2, shape_elements(calc, node_input_shape(node, 0)))};
}

static void l2_loss_decompose(Builder *b, const Node *node, Value **results) {
  Value *squares = ir_mul(b, node->inputs[0], node->inputs[0]);
  results[0] = ir_mul_number(b, ir_sum(b, squares, (Ints){0}, false), 0.5);
}

static void l2_loss_gradient(Gradients *g, const Node *node) {
  gradient_give_slope(g, node, node->inputs[0]);
}

const OpDef op_l2_loss = {
    .name = "l2_loss",
    .summary = "Half the sum of squares.",
    .params = PARAMS(OPERAND(x)),
    .infer = l2_loss_infer,
    .cost = l2_loss_cost,
    .decompose = l2_loss_decompose,
    .gradient = l2_loss_gradient,
};

const OpFamily losses_family = {
    .title = "Softmax and losses",
    .ops = OPS(&op_softmax, &op_log_softmax, &op_cross_entropy, &op_mse_loss, &op_l2_loss),
};
