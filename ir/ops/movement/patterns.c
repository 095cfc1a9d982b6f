// Ops that reverse, repeat or blank out elements by their positions.
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"
#include "ir/sources.h"

static bool add_result_like_input(Builder *b, Node *node) {
  return ir_add_result(b, node, node->inputs[0]->type.dtype, node_input_shape(node, 0));
}

static bool flip_infer(Builder *b, Node *node) {
  PermuteAttrs *attrs = node->attrs;
  return ir_resolve_axes(b, node, &attrs->dims, node_input_shape(node, 0).rank) &&
         add_result_like_input(b, node);
}

static void flip_decompose(Builder *b, const Node *node, Value **results) {
  Ints dims = ((const PermuteAttrs *)node->attrs)->dims;
  results[0] = node->inputs[0];
  for (int i = 0; i < dims.count; i++) {
    results[0] = ir_flip(b, results[0], (int)dims.items[i]);
  }
}

static const OpDef op_flip = {
    .name = "flip",
    .summary = "Reverses the order of the elements along each of `dims`.",
    .params = PARAMS(OPERAND(x), ATTRIBUTE(PermuteAttrs, dims, PARAM_INTS)),
    .attrs_size = sizeof(PermuteAttrs),
    .infer = flip_infer,
    .decompose = flip_decompose,
    .is_movement = true,
};

typedef struct {
  Size repeats;
  Ints dim; // Empty for the flattened tensor.
} RepeatAttrs;

// The operand's shape, as the op sees it.
static Shape repeated_from(Builder *b, const Node *node) {
  Shape x = node_input_shape(node, 0);
  bool flattens = ((const RepeatAttrs *)node->attrs)->dim.count == 0;
  return flattens ? shape_copy(b->arena, SHAPE(shape_elements(b->calc, x))) : x;
}

static int repeated_axis(const RepeatAttrs *attrs) {
  return attrs->dim.count ? (int)attrs->dim.items[0] : 0;
}

static bool repeat_infer(Builder *b, Node *node) {
  RepeatAttrs *attrs = node->attrs;
  if (attrs->dim.count > 1) {
    return ir_fail(b, "repeat_interleave takes one axis, not %s", ints_text(b->arena, attrs->dim));
  }
  if (attrs->repeats.value < 0) {
    return ir_fail(b, "repeat_interleave cannot repeat %s times",
                   size_text(b->arena, attrs->repeats));
  }
  Shape x = repeated_from(b, node);
  if (!ir_resolve_axes(b, node, &attrs->dim, x.rank)) {
    return false;
  }
  int axis = repeated_axis(attrs);
  return ir_add_result(
      b, node, node->inputs[0]->type.dtype,
      shape_with(b->arena, x, axis, size_mul(b->calc, x.dims[axis], attrs->repeats)));
}

static void repeat_decompose(Builder *b, const Node *node, Value **results) {
  const RepeatAttrs *attrs = node->attrs;
  Shape x = repeated_from(b, node);
  int after = repeated_axis(attrs) + 1;
  Value *single = ir_reshape(b, node->inputs[0], shape_insert(b->arena, x, after, size_of(1)));
  Value *copies = ir_expand(b, single, shape_insert(b->arena, x, after, attrs->repeats));
  results[0] = ir_reshape(b, copies, node_shape(node));
}

static const OpDef op_repeat_interleave = {
    .name = "repeat_interleave",
    .summary = "Repeats each element `repeats` times along `dim`, or in the flattened tensor.",
    .params = PARAMS(OPERAND(x), ATTRIBUTE(RepeatAttrs, repeats, PARAM_SIZE),
                     ATTRIBUTE(RepeatAttrs, dim, PARAM_INTS, .fallback = "none")),
    .attrs_size = sizeof(RepeatAttrs),
    .infer = repeat_infer,
    .decompose = repeat_decompose,
    .is_movement = true,
};

typedef struct {
  Size diagonal;
} TriangleAttrs;

static bool triangle_infer(Builder *b, Node *node) {
  Shape x = node_input_shape(node, 0);
  if (x.rank < 2) {
    return ir_fail(b, "%s needs [..., rows, columns], but got %s", node->op->name,
                   shape_text(b->arena, x));
  }
  Size diagonal = ((const TriangleAttrs *)node->attrs)->diagonal;
  return wide_fits_int64(diagonal.value)
             ? add_result_like_input(b, node)
             : ir_fail(b, "%s's diagonal must fit in 64 bits", node->op->name);
}

static Value *triangle(Builder *b, const Node *node, ScalarOp keeps) {
  Shape x = node_input_shape(node, 0);
  Value *columns = ir_arange(b, shape_dim(x, -1));
  Value *diagonals = ir_sub(b, columns, ir_unsqueeze(b, ir_arange(b, shape_dim(x, -2)), 1));
  Value *edge = ir_size(b, DTYPE_I64, ((const TriangleAttrs *)node->attrs)->diagonal);
  return ir_keep_where(b, ir_binary(b, keeps, diagonals, edge), node->inputs[0]);
}

static void tril_decompose(Builder *b, const Node *node, Value **results) {
  results[0] = triangle(b, node, SCALAR_LESS_EQUAL);
}

static void triu_decompose(Builder *b, const Node *node, Value **results) {
  results[0] = triangle(b, node, SCALAR_GREATER_EQUAL);
}

static const Param triangle_params[] = {
    OPERAND(x), ATTRIBUTE(TriangleAttrs, diagonal, PARAM_SIZE, .fallback = "0"), {0}};

#define TRIANGLE                                                                                   \
  .params = triangle_params, .attrs_size = sizeof(TriangleAttrs), .infer = triangle_infer,         \
  .is_movement = true

static const OpDef op_tril = {
    .name = "tril",
    .summary = "Zeroes the elements of each matrix above its `diagonal`, which counts upwards "
               "from the main one.",
    TRIANGLE,
    .decompose = tril_decompose,
};

static const OpDef op_triu = {
    .name = "triu",
    .summary = "Zeroes the elements of each matrix below its `diagonal`.",
    TRIANGLE,
    .decompose = triu_decompose,
};

const OpFamily patterns_family = {
    .title = "Flipping, repeating and triangles",
    .ops = OPS(&op_flip, &op_repeat_interleave, &op_tril, &op_triu),
};
