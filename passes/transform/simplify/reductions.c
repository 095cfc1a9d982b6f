// Brings reductions to the forms that vectorise .
#include "passes/transform/simplify/simplifier.h"

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"
#include "ir/sources.h"

static Value *reduce(Simplifier *s, Combine combine, Value *x, Ints axes) {
  return share(s, ir_reduce(s->b, combine, x, axes));
}

// The least position whose element equals the extreme. That is NaN if any element is.
static Value *first_extreme(Simplifier *s, Value *x, const ReduceAttrs *attrs, int64_t length) {
  Builder *b = s->b;
  Combine combine = attrs->combine == COMBINE_ARGMAX ? COMBINE_MAX : COMBINE_MIN;
  Value *found = ir_binary(b, SCALAR_EQUAL, x, reduce(s, combine, x, attrs->axes));
  if (dtype_is_float(x->type.dtype)) {
    found = ir_binary(b, SCALAR_OR, found, ir_binary(b, SCALAR_NOT_EQUAL, x, x));
  }
  Size dims[MAX_RANK];
  for (int axis = 0; axis < x->type.shape.rank; axis++) {
    dims[axis] =
        size_of(shape_extent(x->type.shape, axis) / shape_extent(node_shape(s->node), axis));
  }
  DType dtype = length <= INT32_MAX ? DTYPE_I32 : DTYPE_I64;
  Value *positions = ir_cast(b, ir_arange(b, size_of(length)), dtype);
  positions = simple_reshape(s, positions, (Shape){x->type.shape.rank, dims});
  positions = ir_where(b, found, positions, ir_integer(b, dtype, length));
  return ir_cast(b, reduce(s, COMBINE_MIN, positions, attrs->axes), DTYPE_I64);
}

Value *simple_reduce(Simplifier *s, Value *x) {
  const ReduceAttrs *attrs = s->node->attrs;
  int64_t length = value_elements(x) / shape_element_count(node_shape(s->node));
  if (attrs->combine == COMBINE_ARGMAX || attrs->combine == COMBINE_ARGMIN) {
    return length > 1 ? first_extreme(s, x, attrs, length) : NULL;
  }
  return length == 1 ? ir_cast(s->b, x, node_result(s->node)->type.dtype) : NULL;
}
