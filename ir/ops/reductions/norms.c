// The norms that take their statistics from each sample. All are `standardize` over some last axes
// and then a weight and a bias, so one gradient rule serves them.
#include "ir/ops/norms.h"

#include "ir/ops/maps.h"
#include "ir/ops/movement.h"
#include "ir/ops/products.h"
#include "ir/ops/reductions.h"

#include <inttypes.h>

enum { X, WEIGHT, BIAS };

typedef struct {
  Ints axes;
  double eps;
  bool centre;
} StandardizeAttrs;

static bool standardize_infer(Builder *b, Node *node) {
  const StandardizeAttrs *attrs = node->attrs;
  Type x = node->inputs[X]->type;
  return infer_like_float_input(b, node) &&
         ir_add_result(b, node, x.dtype, shape_reduced(b->arena, x.shape, attrs->axes));
}

// Each element is squared, summed and scaled; to centre it, it is also summed and shifted. Each of
// the `means` takes an addition, a root and a reciprocal.
static Cost norm_cost(Calc *calc, const Node *node, bool centre, Size means) {
  int64_t per_element = centre ? 5 : 3;
  for (int i = WEIGHT; i < node->input_count; i++) {
    per_element += node->inputs[i] != NULL;
  }
  Size elements = size_times(calc, per_element, shape_elements(calc, node_shape(node)));
  return (Cost){.flops = size_add(calc, elements, size_times(calc, 3, means))};
}

static Cost standardize_cost(Calc *calc, const Node *node) {
  Size means = shape_elements(calc, node->results.items[1]->type.shape);
  return norm_cost(calc, node, ((const StandardizeAttrs *)node->attrs)->centre, means);
}

static Value *centred(Builder *b, const StandardizeAttrs *attrs, Value *x) {
  return attrs->centre ? ir_sub(b, x, ir_mean(b, x, attrs->axes, true)) : x;
}

static void standardize_decompose(Builder *b, const Node *node, Value **results) {
  const StandardizeAttrs *attrs = node->attrs;
  Value *x = centred(b, attrs, node->inputs[X]);
  Value *variance = ir_mean(b, ir_mul(b, x, x), attrs->axes, true);
  results[1] = ir_reciprocal(b, ir_unary(b, SCALAR_SQRT, ir_add_number(b, variance, attrs->eps)));
  results[0] = ir_mul(b, x, results[1]);
}

// dx = (dy − mean(dy) − y · mean(dy · y)) · scale. The scale is a result for this rule alone.
static void standardize_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  const StandardizeAttrs *attrs = node->attrs;
  Value *y = node_result(node);
  Value *dy = g->of_results[0];
  Value *slope = ir_mean(b, ir_mul(b, dy, y), attrs->axes, true);
  Value *level = centred(b, attrs, dy);
  Value *rest = ir_sub(b, level, ir_mul(b, y, slope));
  gradient_give(g, node, X, ir_mul(b, rest, node->results.items[1]));
}

static const OpDef op_standardize = {
    .name = "standardize",
    .summary = "Scales `x` to a mean square of 1 along some axes, and also gives the scale.",
    .exposure = EXPOSE_INTERNAL,
    .params = PARAMS(OPERAND(x), ATTRIBUTE(StandardizeAttrs, axes, PARAM_INTS),
                     ATTRIBUTE(StandardizeAttrs, eps, PARAM_REAL),
                     ATTRIBUTE(StandardizeAttrs, centre, PARAM_BOOL)),
    .attrs_size = sizeof(StandardizeAttrs),
    .infer = standardize_infer,
    .cost = standardize_cost,
    .decompose = standardize_decompose,
    .gradient = standardize_gradient,
};

static const NormAttrs *norm_attrs(const Node *node) {
  return node->attrs;
}

// Over the axes of x from `first` on.
static Value *standardized(Builder *b, const Node *node, Value *x, int first, bool centre) {
  if (b->failed) {
    return x;
  }
  StandardizeAttrs attrs = {axes_between(b->arena, first, x->type.shape.rank),
                            norm_attrs(node)->eps, centre};
  return ir_apply(b, &op_standardize, &attrs, x);
}

static Value *with_weight_and_bias(Builder *b, const Node *node, Value *y, bool per_channel) {
  for (int i = WEIGHT; i < node->input_count; i++) {
    if (node->inputs[i]) {
      Value *operand = ir_promoted_input(b, node, i);
      if (per_channel) {
        operand = ir_along_channels(b, operand, node_shape(node).rank);
      }
      y = ir_binary(b, i == WEIGHT ? SCALAR_MUL : SCALAR_ADD, y, operand);
    }
  }
  return y;
}

bool ir_require_epsilon(Builder *b, const Node *node) {
  double eps = norm_attrs(node)->eps;
  return eps >= 0 || ir_fail(b, "%s needs an eps of at least 0, but got %g", node->op->name, eps);
}

static bool add_norm_result(Builder *b, Node *node, int first_axis) {
  Shape x = node_input_shape(node, X);
  if (shape_element_count(shape_range(x, first_axis, x.rank)) == 0) {
    return ir_fail(b, "%s has no elements to normalise in %s", node->op->name,
                   shape_text(b->arena, x));
  }
  return ir_require_epsilon(b, node) && infer_like_float_input(b, node);
}

static int first_normalised_axis(const Node *node) {
  return node_input_shape(node, X).rank - (int)norm_attrs(node)->dims;
}

static bool last_axes_infer(Builder *b, Node *node) {
  Shape x = node_input_shape(node, X);
  int64_t dims = norm_attrs(node)->dims;
  if (dims < 1 || dims > x.rank) {
    ir_fail(b, "%s cannot normalise the last %" PRId64 " axes of %s", node->op->name, dims,
            shape_text(b->arena, x));
    return ir_hint(b, "dims is a number of axes; their sizes are inferred");
  }
  Shape last = shape_range(x, first_normalised_axis(node), x.rank);
  for (int i = WEIGHT; i < node->input_count; i++) {
    if (node->inputs[i] && !broadcasts_to(node_input_shape(node, i), x)) {
      return ir_fail(b, "%s of %s needs a %s of %s, but got %s", node->op->name,
                     shape_text(b->arena, x), node->op->params[i].name, shape_text(b->arena, last),
                     shape_text(b->arena, node_input_shape(node, i)));
    }
  }
  return add_norm_result(b, node, first_normalised_axis(node));
}

static Size rows_of(Calc *calc, const Node *node) {
  return shape_elements(calc, shape_range(node_shape(node), 0, first_normalised_axis(node)));
}

static Cost layer_norm_cost(Calc *calc, const Node *node) {
  return norm_cost(calc, node, true, rows_of(calc, node));
}

static void layer_norm_decompose(Builder *b, const Node *node, Value **results) {
  Value *y = standardized(b, node, node->inputs[X], first_normalised_axis(node), true);
  results[0] = with_weight_and_bias(b, node, y, false);
}

#define NORM_OPERANDS OPERAND(x), OPTIONAL_OPERAND(weight), OPTIONAL_OPERAND(bias)
#define EPS_PARAM(text) ATTRIBUTE(NormAttrs, eps, PARAM_REAL, .fallback = (text))
#define DIMS_PARAM ATTRIBUTE(NormAttrs, dims, PARAM_INT, .fallback = "1")

const OpDef op_layer_norm = {
    .name = "layer_norm",
    .summary = "Brings the last `dims` axes to mean 0 and variance 1, then scales and shifts.",
    .exposure = EXPOSE_LAYER,
    .params = PARAMS(NORM_OPERANDS, DIMS_PARAM, EPS_PARAM("1e-5")),
    .attrs_size = sizeof(NormAttrs),
    .infer = last_axes_infer,
    .cost = layer_norm_cost,
    .decompose = layer_norm_decompose,
};

static Cost rms_norm_cost(Calc *calc, const Node *node) {
  return norm_cost(calc, node, false, rows_of(calc, node));
}

static void rms_norm_decompose(Builder *b, const Node *node, Value **results) {
  Value *y = standardized(b, node, node->inputs[X], first_normalised_axis(node), false);
  results[0] = with_weight_and_bias(b, node, y, false);
}

const OpDef op_rms_norm = {
    .name = "rms_norm",
    .summary = "Brings the last axis to a mean square of 1, then scales.",
    .exposure = EXPOSE_LAYER,
    .params = PARAMS(NORM_OPERANDS, DIMS_PARAM, EPS_PARAM("1e-6")),
    .attrs_size = sizeof(NormAttrs),
    .infer = last_axes_infer,
    .cost = rms_norm_cost,
    .decompose = rms_norm_decompose,
};

static bool group_norm_infer(Builder *b, Node *node) {
  if (!ir_require_per_channel(b, node)) {
    return false;
  }
  Shape x = node_input_shape(node, X);
  int64_t groups = norm_attrs(node)->num_groups;
  if (groups < 1 || shape_extent(x, 1) % groups != 0) {
    return ir_fail(b, "group_norm cannot divide the %s channels of %s into %" PRId64 " groups",
                   size_text(b->arena, x.dims[1]), shape_text(b->arena, x), groups);
  }
  return add_norm_result(b, node, 1);
}

static Cost group_norm_cost(Calc *calc, const Node *node) {
  Size groups = size_of(norm_attrs(node)->num_groups);
  return norm_cost(calc, node, true, size_mul(calc, node_shape(node).dims[0], groups));
}

static void group_norm_decompose(Builder *b, const Node *node, Value **results) {
  Shape x = node_shape(node);
  Size groups = size_of(norm_attrs(node)->num_groups);
  Shape split = shape_with(b->arena, x, 1, size_div(b->calc, x.dims[1], groups));
  Value *grouped = ir_reshape(b, node->inputs[X], shape_insert(b->arena, split, 1, groups));
  Value *y = ir_reshape(b, standardized(b, node, grouped, 2, true), x);
  results[0] = with_weight_and_bias(b, node, y, true);
}

const OpDef op_group_norm = {
    .name = "group_norm",
    .summary = "Brings each group of channels to mean 0 and variance 1, then scales and shifts.",
    .exposure = EXPOSE_LAYER,
    .params = PARAMS(NORM_OPERANDS, ATTRIBUTE(NormAttrs, num_groups, PARAM_INT), EPS_PARAM("1e-5")),
    .attrs_size = sizeof(NormAttrs),
    .infer = group_norm_infer,
    .cost = group_norm_cost,
    .decompose = group_norm_decompose,
};

static bool instance_norm_infer(Builder *b, Node *node) {
  Shape x = node_input_shape(node, X);
  if (x.rank < 3) {
    return ir_fail(b,
                   "instance_norm needs [batch, channels] and at least one more axis, but got %s",
                   shape_text(b->arena, x));
  }
  return ir_require_per_channel(b, node) && add_norm_result(b, node, 2);
}

static Cost instance_norm_cost(Calc *calc, const Node *node) {
  return norm_cost(calc, node, true, shape_elements(calc, shape_range(node_shape(node), 0, 2)));
}

static void instance_norm_decompose(Builder *b, const Node *node, Value **results) {
  results[0] = with_weight_and_bias(b, node, standardized(b, node, node->inputs[X], 2, true), true);
}

const OpDef op_instance_norm = {
    .name = "instance_norm",
    .summary = "Brings each channel of each sample to mean 0 and variance 1.",
    .exposure = EXPOSE_LAYER,
    .params = PARAMS(NORM_OPERANDS, EPS_PARAM("1e-5")),
    .attrs_size = sizeof(NormAttrs),
    .infer = instance_norm_infer,
    .cost = instance_norm_cost,
    .decompose = instance_norm_decompose,
};

const OpFamily norms_family = {
    .title = "Norms",
    .ops = OPS(&op_layer_norm, &op_rms_norm, &op_group_norm, &op_instance_norm, &op_standardize),
};
