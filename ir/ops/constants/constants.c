// Tensors that are made from nothing.
#include "ir/ops/movement.h"
#include "ir/sources.h"

static bool full_infer(Builder *b, Node *node) {
  const FullAttrs *attrs = node->attrs;
  return ir_add_result(b, node, attrs->dtype, attrs->shape);
}

static void full_decompose(Builder *b, const Node *node, Value **results) {
  const FullAttrs *attrs = node->attrs;
  Value *element = ir_number(b, attrs->dtype, attrs->value);
  // Even a scalar is expanded: a bare number would yield to other types in arithmetic.
  results[0] = ir_apply(b, &op_expand, &(ShapeAttrs){attrs->shape}, element);
}

#define SHAPE_PARAM ATTRIBUTE(FullAttrs, shape, PARAM_SIZES)
#define DTYPE_PARAM ATTRIBUTE(FullAttrs, dtype, PARAM_DTYPE, .fallback = "\"f32\"")
#define FILLED .attrs_size = sizeof(FullAttrs), .decompose = full_decompose, .is_movement = true

const OpDef op_full = {
    .name = "full",
    .summary = "A tensor in which every element is `value`.",
    .params = PARAMS(SHAPE_PARAM, ATTRIBUTE(FullAttrs, value, PARAM_NUMBER), DTYPE_PARAM),
    .infer = full_infer,
    FILLED,
};

Value *ir_full(Builder *b, DType dtype, Shape shape, Number value) {
  return node_result(ir_node(b, &op_full, &(FullAttrs){shape, value, dtype}, NULL, 0));
}

static const OpDef op_zeros = {
    .name = "zeros",
    .summary = "A tensor of zeros.",
    .params = PARAMS(SHAPE_PARAM, DTYPE_PARAM),
    .infer = full_infer,
    FILLED,
};

static bool ones_infer(Builder *b, Node *node) {
  ((FullAttrs *)node->attrs)->value = 1;
  return full_infer(b, node);
}

static const OpDef op_ones = {
    .name = "ones",
    .summary = "A tensor of ones.",
    .params = PARAMS(SHAPE_PARAM, DTYPE_PARAM),
    .infer = ones_infer,
    FILLED,
};

typedef struct {
  Size n;
} ArangeAttrs;

static bool arange_infer(Builder *b, Node *node) {
  return ir_add_result(b, node, DTYPE_I64, SHAPE(((const ArangeAttrs *)node->attrs)->n));
}

static const OpDef op_arange = {
    .name = "arange",
    .summary = "The integers from 0 to `n - 1`, as `i64`.",
    .params = PARAMS(ATTRIBUTE(ArangeAttrs, n, PARAM_SIZE)),
    .attrs_size = sizeof(ArangeAttrs),
    .infer = arange_infer,
    .gradient = gradient_none,
    .primitive = PRIMITIVE_IOTA,
    .is_movement = true,
};

Value *ir_arange(Builder *b, Size count) {
  return node_result(ir_node(b, &op_arange, &(ArangeAttrs){count}, NULL, 0));
}

const OpFamily constants_family = {
    .title = "Constants",
    .ops = OPS(&op_zeros, &op_ones, &op_full, &op_arange),
};
