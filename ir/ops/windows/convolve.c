// The three convolution primitives. They are three directions of one relation between an image, a
// filter and a feature map, so the gradients of each are the other two.
#include "ir/ops/products.h"
#include "ir/ops/sliding.h"
#include "ir/ops/windows.h"

typedef enum { IMAGE, FILTER, FEATURES, PART_COUNT } Part;

typedef struct {
  const OpDef *op;
  Part operands[2];
} Direction;

// By the part that it gives.
static const Direction directions[PART_COUNT] = {
    [IMAGE] = {&op_convolve_transposed, {FEATURES, FILTER}},
    [FILTER] = {&op_convolve_filter, {IMAGE, FEATURES}},
    [FEATURES] = {&op_convolve, {IMAGE, FILTER}},
};

static Part part_given(const Node *node) {
  if (node->op->primitive == PRIMITIVE_CONVOLVE) {
    return FEATURES;
  }
  return node->op->primitive == PRIMITIVE_CONVOLVE_FILTER ? FILTER : IMAGE;
}

static Shape part_shape(const Node *node, Part part) {
  Part given = part_given(node);
  if (part == given) {
    return ((const ConvolveAttrs *)node->attrs)->shape;
  }
  return node_input_shape(node, directions[given].operands[0] == part ? 0 : 1);
}

static bool convolve_infer(Builder *b, Node *node) {
  const ConvolveAttrs *attrs = node->attrs;
  Shape x = part_shape(node, IMAGE);
  Shape w = part_shape(node, FILTER);
  Shape y = part_shape(node, FEATURES);
  if (x.rank != attrs->stride.count + 2 || w.rank != x.rank || y.rank != x.rank ||
      x.dims[0].value != y.dims[0].value || w.dims[0].value != y.dims[1].value ||
      x.dims[1].value != w.dims[1].value * attrs->groups) {
    return ir_fail(b, "the filter %s does not take the image %s to the feature map %s",
                   shape_text(b->arena, w), shape_text(b->arena, x), shape_text(b->arena, y));
  }
  return add_sum_result(b, node, attrs->sum, attrs->shape);
}

Size convolution_macs(Calc *calc, Shape features, Shape filter) {
  return size_mul(calc, shape_elements(calc, features),
                  shape_elements(calc, shape_range(filter, 1, filter.rank)));
}

static Cost convolve_cost(Calc *calc, const Node *node) {
  Size macs = convolution_macs(calc, part_shape(node, FEATURES), part_shape(node, FILTER));
  return contraction_cost(calc, node, macs, NULL);
}

static void convolve_gradient(Gradients *g, const Node *node) {
  Part given = part_given(node);
  const Part *operands = directions[given].operands;
  Value *parts[PART_COUNT] = {0};
  parts[given] = g->of_results[0];
  parts[operands[0]] = node->inputs[0];
  parts[operands[1]] = node->inputs[1];
  for (int i = 0; i < 2; i++) {
    if (g->wanted[i]) {
      const Direction *towards = &directions[operands[i]];
      ConvolveAttrs attrs = *(const ConvolveAttrs *)node->attrs;
      attrs.shape = node_input_shape(node, i);
      gradient_give(g, node, i,
                    ir_apply(g->builder, towards->op, &attrs, parts[towards->operands[0]],
                             parts[towards->operands[1]]));
    }
  }
}

#define CONVOLUTION_PRIMITIVE(first, second)                                                       \
  .exposure = EXPOSE_INTERNAL,                                                                     \
  .params = PARAMS(OPERAND(first), OPERAND(second), ATTRIBUTE(ConvolveAttrs, shape, PARAM_SIZES),  \
                   ATTRIBUTE(ConvolveAttrs, stride, PARAM_INTS),                                   \
                   ATTRIBUTE(ConvolveAttrs, dilation, PARAM_INTS),                                 \
                   ATTRIBUTE(ConvolveAttrs, before, PARAM_SIZES),                                  \
                   ATTRIBUTE(ConvolveAttrs, groups, PARAM_INT),                                    \
                   ATTRIBUTE(ConvolveAttrs, sum, PARAM_DTYPE)),                                    \
  .attrs_size = sizeof(ConvolveAttrs), .infer = convolve_infer, .cost = convolve_cost,             \
  .gradient = convolve_gradient

const OpDef op_convolve = {
    .name = "convolve",
    .summary = "The feature map of an image under a filter.",
    .primitive = PRIMITIVE_CONVOLVE,
    CONVOLUTION_PRIMITIVE(image, filter),
};

const OpDef op_convolve_transposed = {
    .name = "convolve_transposed",
    .summary = "Scatters a feature map back over an image through a filter.",
    .primitive = PRIMITIVE_CONVOLVE_TRANSPOSED,
    CONVOLUTION_PRIMITIVE(features, filter),
};

const OpDef op_convolve_filter = {
    .name = "convolve_filter",
    .summary = "Correlates an image with a feature map, which gives a filter's gradient.",
    .primitive = PRIMITIVE_CONVOLVE_FILTER,
    CONVOLUTION_PRIMITIVE(image, features),
};
