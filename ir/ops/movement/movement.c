// Ops that keep a tensor's elements and change its shape, its order of axes or its type. All but
// the cast come down to `reshape` and `view`.
#include "ir/ops/movement.h"

#include "ir/ops/elementwise.h"
#include "ir/ops/primitives.h"
#include "ir/ops/reductions.h"

#include <inttypes.h>

#define VIEW .is_view = true, .is_movement = true

static bool add_reshaped_result(Builder *b, Node *node, Shape shape) {
  return ir_add_result(b, node, node->inputs[0]->type.dtype, shape);
}

// Handing it on sums what `expand` repeated, and undoes a cast.
static void pass_gradient(Gradients *g, const Node *node) {
  gradient_give(g, node, 0, g->of_results[0]);
}

static void decompose_into_reshape(Builder *b, const Node *node, Value **results) {
  results[0] = ir_reshape(b, node->inputs[0], node_shape(node));
}

static bool identity_infer(Builder *b, Node *node) {
  return add_reshaped_result(b, node, node_input_shape(node, 0));
}

const OpDef op_identity = {
    .name = "identity",
    .summary = "`x` itself.",
    .params = PARAMS(OPERAND(x)),
    .infer = identity_infer,
    .decompose = decompose_into_reshape,
    VIEW,
    .onnx = "Identity",
};

static const OpDef op_detach = {
    .name = "detach",
    .summary = "`x` itself, through which no gradient flows.",
    .params = PARAMS(OPERAND(x)),
    .infer = identity_infer,
    .decompose = decompose_into_reshape,
    .gradient = gradient_none,
    VIEW,
    .onnx = "Identity",
};

static bool cast_infer(Builder *b, Node *node) {
  return ir_add_result(b, node, ((const CastAttrs *)node->attrs)->dtype, node_input_shape(node, 0));
}

const OpDef op_cast = {
    .name = "cast",
    .summary = "Converts to another element type. Floats become integers by truncation.",
    .params = PARAMS(OPERAND(x), ATTRIBUTE(CastAttrs, dtype, PARAM_DTYPE)),
    .attrs_size = sizeof(CastAttrs),
    .infer = cast_infer,
    .gradient = pass_gradient,
    .primitive = PRIMITIVE_MAP,
    .scalar = SCALAR_CAST,
    .is_movement = true,
};

static bool fail_to_reshape(Builder *b, Shape from, Shape to, const char *reason) {
  return ir_fail(b, "cannot reshape %s to %s: %s", shape_text(b->arena, from),
                 shape_text(b->arena, to), reason);
}

static bool infer_open_size(Builder *b, Shape from, Shape *to, int open) {
  Size have = shape_elements(b->calc, from);
  Size rest = shape_elements(b->calc, shape_without(b->arena, *to, open));
  if (rest.value == 0) {
    return fail_to_reshape(b, from, *to, "beside a size of 0, -1 could be anything");
  }
  if (wide_mod(have.value, rest.value) != 0) {
    return fail_to_reshape(b, from, *to,
                           string_format(b->arena, "%s elements are not a multiple of %s",
                                         size_text(b->arena, have), size_text(b->arena, rest)));
  }
  *to = shape_with(b->arena, *to, open, size_div(b->calc, have, rest));
  return true;
}

static bool reshape_infer(Builder *b, Node *node) {
  Shape *to = &((ShapeAttrs *)node->attrs)->shape;
  Shape from = node_input_shape(node, 0);
  int open = -1;
  for (int axis = 0; axis < to->rank; axis++) {
    if (to->dims[axis].value < -1) {
      return fail_to_reshape(b, from, *to, "a size cannot be negative");
    }
    if (to->dims[axis].value == -1) {
      if (open >= 0) {
        return fail_to_reshape(b, from, *to, "only one size can be -1");
      }
      open = axis;
    }
  }
  if (open >= 0) {
    return infer_open_size(b, from, to, open) && add_reshaped_result(b, node, *to);
  }
  Size have = shape_elements(b->calc, from);
  Size want = shape_elements(b->calc, *to);
  if (have.value != want.value) {
    return fail_to_reshape(b, from, *to,
                           string_format(b->arena, "%s elements against %s",
                                         size_text(b->arena, have), size_text(b->arena, want)));
  }
  return add_reshaped_result(b, node, *to);
}

static void reshape_gradient(Gradients *g, const Node *node) {
  gradient_give(g, node, 0, ir_reshape(g->builder, g->of_results[0], node_input_shape(node, 0)));
}

static const Param shape_params[] = {OPERAND(x), ATTRIBUTE(ShapeAttrs, shape, PARAM_SIZES), {0}};

const OpDef op_reshape = {
    .name = "reshape",
    .summary = "The same elements in another shape, in which one size may be -1.",
    .params = shape_params,
    .attrs_size = sizeof(ShapeAttrs),
    .infer = reshape_infer,
    .gradient = reshape_gradient,
    .primitive = PRIMITIVE_RESHAPE,
    VIEW,
};

Value *ir_reshape(Builder *b, Value *x, Shape shape) {
  return shape_equal(x->type.shape, shape) ? x : ir_apply(b, &op_reshape, &(ShapeAttrs){shape}, x);
}

typedef struct {
  int64_t start_dim, end_dim;
} FlattenAttrs;

static bool flatten_infer(Builder *b, Node *node) {
  FlattenAttrs *attrs = node->attrs;
  Shape x = node_input_shape(node, 0);
  if (x.rank == 0) {
    return add_reshaped_result(b, node, SHAPE(size_of(1)));
  }
  if (!ir_resolve_axis(b, node, &attrs->start_dim, x.rank) ||
      !ir_resolve_axis(b, node, &attrs->end_dim, x.rank)) {
    return false;
  }
  int first = (int)attrs->start_dim;
  int last = (int)attrs->end_dim;
  if (first > last) {
    return ir_fail(b, "flatten of %s starts at axis %d, which is after its end, axis %d",
                   shape_text(b->arena, x), first, last);
  }
  Shape others = shape_join(b->arena, shape_range(x, 0, first), shape_range(x, last + 1, x.rank));
  Size merged = shape_elements(b->calc, shape_range(x, first, last + 1));
  return add_reshaped_result(b, node, shape_insert(b->arena, others, first, merged));
}

static const OpDef op_flatten = {
    .name = "flatten",
    .summary = "Merges the axes from `start_dim` to `end_dim` into one.",
    .params = PARAMS(OPERAND(x), ATTRIBUTE(FlattenAttrs, start_dim, PARAM_INT, .fallback = "1"),
                     ATTRIBUTE(FlattenAttrs, end_dim, PARAM_INT, .fallback = "-1")),
    .attrs_size = sizeof(FlattenAttrs),
    .infer = flatten_infer,
    .decompose = decompose_into_reshape,
    VIEW,
};

typedef struct {
  int64_t dim;
} AxisAttrs;

static const Param axis_params[] = {OPERAND(x), ATTRIBUTE(AxisAttrs, dim, PARAM_INT), {0}};

static bool squeeze_infer(Builder *b, Node *node) {
  AxisAttrs *attrs = node->attrs;
  Shape x = node_input_shape(node, 0);
  if (!ir_resolve_axis(b, node, &attrs->dim, x.rank)) {
    return false;
  }
  int dim = (int)attrs->dim;
  return add_reshaped_result(b, node,
                             shape_extent(x, dim) == 1 ? shape_without(b->arena, x, dim) : x);
}

static const OpDef op_squeeze = {
    .name = "squeeze",
    .summary = "Drops axis `dim` if its size is 1.",
    .params = axis_params,
    .attrs_size = sizeof(AxisAttrs),
    .infer = squeeze_infer,
    .decompose = decompose_into_reshape,
    VIEW,
};

Value *ir_squeeze(Builder *b, Value *x, int dim) {
  return ir_apply(b, &op_squeeze, &(AxisAttrs){dim}, x);
}

static bool unsqueeze_infer(Builder *b, Node *node) {
  AxisAttrs *attrs = node->attrs;
  Shape x = node_input_shape(node, 0);
  return ir_resolve_axis(b, node, &attrs->dim, x.rank + 1) &&
         add_reshaped_result(b, node, shape_insert(b->arena, x, (int)attrs->dim, size_of(1)));
}

static const OpDef op_unsqueeze = {
    .name = "unsqueeze",
    .summary = "Inserts an axis of size 1 at `dim`.",
    .params = axis_params,
    .attrs_size = sizeof(AxisAttrs),
    .infer = unsqueeze_infer,
    .decompose = decompose_into_reshape,
    VIEW,
};

Value *ir_unsqueeze(Builder *b, Value *x, int dim) {
  return ir_apply(b, &op_unsqueeze, &(AxisAttrs){dim}, x);
}

static bool expand_infer(Builder *b, Node *node) {
  Shape *to = &((ShapeAttrs *)node->attrs)->shape;
  Shape from = node_input_shape(node, 0);
  int added = to->rank - from.rank;
  if (added < 0) {
    return ir_fail(b, "cannot expand %s to %s, which has fewer axes", shape_text(b->arena, from),
                   shape_text(b->arena, *to));
  }
  for (int axis = 0; axis < from.rank; axis++) {
    Size size = from.dims[axis];
    Size wanted = to->dims[added + axis];
    if (wanted.value == -1) {
      *to = shape_with(b->arena, *to, added + axis, size);
    } else if (size.value != 1 && size.value != wanted.value) {
      return ir_fail(
          b, "cannot expand %s to %s: axis %d has size %s, and only a size of 1 can grow",
          shape_text(b->arena, from), shape_text(b->arena, *to), axis, size_text(b->arena, size));
    }
  }
  return add_reshaped_result(b, node, *to);
}

static void expand_decompose(Builder *b, const Node *node, Value **results) {
  Shape from = node_input_shape(node, 0);
  Shape to = node_shape(node);
  Walk walk = {0};
  for (int axis = 0; axis < to.rank; axis++) {
    int along = axis - (to.rank - from.rank);
    bool moves = along >= 0 && shape_extent(from, along) == shape_extent(to, axis);
    walk_add_axis(&walk, along, to.dims[axis], moves);
  }
  results[0] = ir_walk(b, node->inputs[0], &walk);
}

const OpDef op_expand = {
    .name = "expand",
    .summary = "Repeats `x` along new leading axes and those of size 1. A size of -1 stays.",
    .params = shape_params,
    .attrs_size = sizeof(ShapeAttrs),
    .infer = expand_infer,
    .decompose = expand_decompose,
    .gradient = pass_gradient,
    VIEW,
};

Value *ir_expand(Builder *b, Value *x, Shape shape) {
  return shape_equal(x->type.shape, shape) ? x : ir_apply(b, &op_expand, &(ShapeAttrs){shape}, x);
}

static bool permute_infer(Builder *b, Node *node) {
  Ints *dims = &((PermuteAttrs *)node->attrs)->dims;
  Shape x = node_input_shape(node, 0);
  if (dims->count != x.rank) {
    return ir_fail(b, "permute of %s needs an order of %d axes, but got %s",
                   shape_text(b->arena, x), x.rank, ints_text(b->arena, *dims));
  }
  Ints sorted = *dims;
  if (!ir_resolve_axes(b, node, &sorted, x.rank)) {
    return false;
  }
  int64_t *order = COPY_ARRAY(b->arena, int64_t, dims->items, x.rank);
  Size sizes[MAX_RANK];
  for (int i = 0; i < x.rank; i++) {
    order[i] += order[i] < 0 ? x.rank : 0;
    sizes[i] = x.dims[order[i]];
  }
  dims->items = order;
  return add_reshaped_result(b, node, (Shape){x.rank, sizes});
}

static void permute_decompose(Builder *b, const Node *node, Value **results) {
  Ints dims = ((const PermuteAttrs *)node->attrs)->dims;
  Walk walk = walk_whole(node_shape(node));
  for (int i = 0; i < dims.count; i++) {
    walk.axes[i].along = (int)dims.items[i];
  }
  results[0] = ir_walk(b, node->inputs[0], &walk);
}

static void permute_gradient(Gradients *g, const Node *node) {
  Ints dims = ((const PermuteAttrs *)node->attrs)->dims;
  int64_t inverse[MAX_RANK];
  for (int i = 0; i < dims.count; i++) {
    inverse[dims.items[i]] = i;
  }
  gradient_give(g, node, 0, ir_permute(g->builder, g->of_results[0], (Ints){dims.count, inverse}));
}

const OpDef op_permute = {
    .name = "permute",
    .summary = "Reorders the axes: axis `i` of the result is axis `dims[i]` of `x`.",
    .params = PARAMS(OPERAND(x), ATTRIBUTE(PermuteAttrs, dims, PARAM_INTS)),
    .attrs_size = sizeof(PermuteAttrs),
    .infer = permute_infer,
    .decompose = permute_decompose,
    .gradient = permute_gradient,
    VIEW,
};

Value *ir_permute(Builder *b, Value *x, Ints dims) {
  bool in_order = dims.count == x->type.shape.rank;
  for (int i = 0; i < dims.count; i++) {
    in_order &= dims.items[i] == i;
  }
  return in_order ? x : ir_apply(b, &op_permute, &(PermuteAttrs){dims}, x);
}

typedef struct {
  int64_t dim0, dim1;
} TransposeAttrs;

static bool transpose_infer(Builder *b, Node *node) {
  TransposeAttrs *attrs = node->attrs;
  Shape x = node_input_shape(node, 0);
  if (!ir_resolve_axis(b, node, &attrs->dim0, x.rank) ||
      !ir_resolve_axis(b, node, &attrs->dim1, x.rank)) {
    return false;
  }
  Size *sizes = COPY_ARRAY(b->arena, Size, x.dims, x.rank);
  sizes[attrs->dim0] = x.dims[attrs->dim1];
  sizes[attrs->dim1] = x.dims[attrs->dim0];
  return add_reshaped_result(b, node, (Shape){x.rank, sizes});
}

static void transpose_decompose(Builder *b, const Node *node, Value **results) {
  const TransposeAttrs *attrs = node->attrs;
  int rank = node_shape(node).rank;
  int64_t order[MAX_RANK];
  for (int i = 0; i < rank; i++) {
    order[i] = i;
  }
  order[attrs->dim0] = attrs->dim1;
  order[attrs->dim1] = attrs->dim0;
  results[0] = ir_permute(b, node->inputs[0], (Ints){rank, order});
}

static const OpDef op_transpose = {
    .name = "transpose",
    .summary = "Swaps two axes.",
    .params = PARAMS(OPERAND(x), ATTRIBUTE(TransposeAttrs, dim0, PARAM_INT),
                     ATTRIBUTE(TransposeAttrs, dim1, PARAM_INT)),
    .attrs_size = sizeof(TransposeAttrs),
    .infer = transpose_infer,
    .decompose = transpose_decompose,
    VIEW,
};

Value *ir_transpose(Builder *b, Value *x, int dim0, int dim1) {
  return ir_apply(b, &op_transpose, (&(TransposeAttrs){dim0, dim1}), x);
}

typedef struct {
  int64_t factor;
} PixelShuffleAttrs;

static bool pixel_shuffle_infer(Builder *b, Node *node) {
  int64_t factor = ((const PixelShuffleAttrs *)node->attrs)->factor;
  Shape x = node_input_shape(node, 0);
  if (x.rank < 3) {
    return ir_fail(b, "pixel_shuffle needs [..., channels, height, width], but got %s",
                   shape_text(b->arena, x));
  }
  if (factor < 1) {
    return ir_fail(b, "pixel_shuffle needs a factor of at least 1, but got %" PRId64, factor);
  }
  Size block = size_times(b->calc, factor, size_of(factor));
  if (shape_extent(x, -3) % block.value != 0) {
    return ir_fail(b, "pixel_shuffle by %" PRId64 " needs a multiple of %s channels, but got %s",
                   factor, size_text(b->arena, block), shape_text(b->arena, x));
  }
  Shape image = SHAPE(size_div(b->calc, shape_dim(x, -3), block),
                      size_times(b->calc, factor, shape_dim(x, -2)),
                      size_times(b->calc, factor, shape_dim(x, -1)));
  return add_reshaped_result(b, node, shape_join(b->arena, shape_range(x, 0, x.rank - 3), image));
}

static void pixel_shuffle_decompose(Builder *b, const Node *node, Value **results) {
  Size factor = size_of(((const PixelShuffleAttrs *)node->attrs)->factor);
  Shape x = node_input_shape(node, 0);
  Shape y = node_shape(node);
  Size batch = shape_elements(b->calc, shape_range(y, 0, y.rank - 3));
  Value *blocks = ir_reshape(
      b, node->inputs[0],
      SHAPE(batch, shape_dim(y, -3), factor, factor, shape_dim(x, -2), shape_dim(x, -1)));
  results[0] = ir_reshape(b, ir_permute(b, blocks, INTS(0, 1, 4, 2, 5, 3)), y);
}

static const OpDef op_pixel_shuffle = {
    .name = "pixel_shuffle",
    .summary = "Moves each `factor * factor` channels into a block of pixels.",
    .params = PARAMS(OPERAND(x), ATTRIBUTE(PixelShuffleAttrs, factor, PARAM_INT)),
    .attrs_size = sizeof(PixelShuffleAttrs),
    .infer = pixel_shuffle_infer,
    .decompose = pixel_shuffle_decompose,
};

const OpFamily movement_family = {
    .title = "Reshaping",
    .ops = OPS(&op_identity, &op_detach, &op_cast, &op_reshape, &op_flatten, &op_squeeze,
               &op_unsqueeze, &op_expand, &op_permute, &op_transpose, &op_pixel_shuffle),
};
