// Pools with a fixed window: a sliding view and a reduction. Padding reads the identity.
//
// As in PyTorch, an index is a position among the flattened spatial axes of one channel.
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"
#include "ir/ops/products.h"
#include "ir/ops/sliding.h"
#include "ir/ops/windows.h"
#include "ir/sources.h"

#include <assert.h>
#include <math.h>

static Window pool_window(Arena *arena, const Node *node) {
  const PoolAttrs *attrs = node->attrs;
  return (Window){.kernel = shape_from_ints(arena, attrs->kernel_size),
                  .stride = attrs->stride,
                  .dilation = attrs->dilation,
                  .padding = attrs->padding,
                  .ceil_mode = attrs->ceil_mode};
}

static bool expand_pool_attrs(Builder *b, Node *node) {
  PoolAttrs *attrs = node->attrs;
  if (attrs->kernel_size.count == 0) {
    return ir_fail(b, "%s needs a kernel_size", node->op->name);
  }
  if (attrs->stride.count == 0) {
    attrs->stride = attrs->kernel_size;
  }
  return require_image(b, node) && expand_ints(b, node, "kernel_size", &attrs->kernel_size, 1) &&
         expand_ints(b, node, "stride", &attrs->stride, 1) &&
         expand_ints(b, node, "dilation", &attrs->dilation, 1);
}

// No window may lie wholly in the padding. PyTorch, which has one padding for both sides, is
// stricter.
static bool check_pool_padding(Builder *b, const Node *node, const Window *window, bool symmetric) {
  for (int axis = 0; axis < window->kernel.rank; axis++) {
    Wide reach = window_reach(b->calc, window, axis).value;
    Wide most = symmetric ? reach / 2 : reach - 1;
    Size padding =
        size_max(b->calc, window->padding.before.dims[axis], window->padding.after.dims[axis]);
    if (padding.value > most) {
      return ir_fail(b, "%s's padding is %s, but a window that spans %s allows at most %s",
                     node->op->name, size_text(b->arena, padding), wide_text(b->arena, reach),
                     wide_text(b->arena, most));
    }
  }
  return true;
}

static bool pool_infer(Builder *b, Node *node) {
  PoolAttrs *attrs = node->attrs;
  if (!expand_pool_attrs(b, node)) {
    return false;
  }
  bool symmetric = attrs->padding.mode == PADDING_EXPLICIT && attrs->padding.after.rank == 0;
  Window window = pool_window(b->arena, node);
  Shape positions;
  if (!slide_window(b, node, &window, &positions) ||
      !check_pool_padding(b, node, &window, symmetric)) {
    return false;
  }
  attrs->padding = window.padding;
  Type x = node->inputs[0]->type;
  Shape shape = with_spatial_axes(b->arena, x.shape, positions);
  return ir_add_result(b, node, x.dtype, shape) &&
         (!attrs->return_indices || ir_add_result(b, node, DTYPE_I64, shape));
}

static Size kernel_volume(Calc *calc, const Node *node) {
  return shape_elements(calc, pool_window(calc->arena, node).kernel);
}

static Cost max_pool_cost(Calc *calc, const Node *node) {
  Size comparisons = size_plus(calc, kernel_volume(calc, node), -1);
  return (Cost){.flops = size_mul(calc, shape_elements(calc, node_shape(node)), comparisons)};
}

static Value *pool(Builder *b, const Node *node, Combine combine, double identity) {
  Window window = pool_window(b->arena, node);
  Shape positions = spatial_axes(node_shape(node));
  return reduce_windows(b, combine, view_windows(b, node->inputs[0], &window, positions, identity));
}

static Value *with_integer(Builder *b, ScalarOp scalar, Value *x, Wide integer) {
  return ir_binary(b, scalar, x, ir_integer(b, DTYPE_I64, (int64_t)integer));
}

// Where on one spatial axis each window's `tap` lies.
static Value *tap_coordinate(Builder *b, const Node *node, int axis, Value *tap) {
  const PoolAttrs *attrs = node->attrs;
  Shape positions = spatial_axes(node_shape(node));
  Shape column = SHAPE(positions.dims[axis], size_of(1), size_of(1));
  column.rank = positions.rank - axis;
  Value *start = ir_reshape(b, ir_arange(b, positions.dims[axis]), column);
  start = with_integer(b, SCALAR_MUL, start, attrs->stride.items[axis]);
  start = with_integer(b, SCALAR_SUB, start, attrs->padding.before.dims[axis].value);
  int64_t dilation = attrs->dilation.items[axis];
  Value *coordinate = ir_add(b, start, with_integer(b, SCALAR_MUL, tap, dilation));

  // Padding wins a window that holds only -inf. Its first tap inside the input stands in.
  Value *phase =
      with_integer(b, SCALAR_ADD, with_integer(b, SCALAR_REM, start, dilation), dilation);
  coordinate = ir_binary(b, SCALAR_MAX, coordinate, with_integer(b, SCALAR_REM, phase, dilation));
  return with_integer(b, SCALAR_MIN, coordinate,
                      node_input_shape(node, 0).dims[2 + axis].value - 1);
}

static Value *indices_of_maxima(Builder *b, const Node *node) {
  const PoolAttrs *attrs = node->attrs;
  Shape sizes = spatial_axes(node_input_shape(node, 0));
  Value *taps = pool(b, node, COMBINE_ARGMAX, -INFINITY);
  Value *indices = NULL;
  Wide pitch = 1;
  for (int axis = sizes.rank - 1; axis >= 0; axis--) {
    Value *tap = taps;
    if (axis > 0) {
      tap = with_integer(b, SCALAR_REM, taps, attrs->kernel_size.items[axis]);
      taps = with_integer(b, SCALAR_DIV, taps, attrs->kernel_size.items[axis]);
    }
    Value *coordinate = tap_coordinate(b, node, axis, tap);
    indices =
        indices ? ir_add(b, indices, with_integer(b, SCALAR_MUL, coordinate, pitch)) : coordinate;
    pitch = wide_mul(pitch, sizes.dims[axis].value);
  }
  return indices;
}

// [batch, channels, all spatial positions]
static Shape planes_of(Builder *b, Shape image) {
  return with_spatial_axes(b->arena, image, SHAPE(shape_elements(b->calc, spatial_axes(image))));
}

// An image of `shape` that is zero but for `values` at `indices`.
static Value *place_at_indices(Builder *b, Combine combine, Value *values, Value *indices,
                               Shape shape) {
  if (b->failed) {
    return values;
  }
  Shape planes = planes_of(b, values->type.shape);
  Value *zeros = ir_full(b, values->type.dtype, planes_of(b, shape), 0);
  Value *flat_indices = ir_reshape(b, indices, planes);
  Value *flat_values = ir_reshape(b, values, planes);
  return ir_reshape(b, ir_scatter(b, combine, zeros, 2, flat_indices, flat_values), shape);
}

static void max_pool_decompose(Builder *b, const Node *node, Value **results) {
  if (!((const PoolAttrs *)node->attrs)->return_indices) {
    results[0] = pool(b, node, COMBINE_MAX, -INFINITY);
    return;
  }
  results[1] = indices_of_maxima(b, node);
  Value *planes = ir_reshape(b, node->inputs[0], planes_of(b, node_input_shape(node, 0)));
  Value *indices = ir_reshape(b, results[1], planes_of(b, node_shape(node)));
  results[0] = ir_reshape(b, ir_gather(b, planes, 2, indices), node_shape(node));
}

// The first maximum of a window takes all of its gradient.
static void max_pool_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *indices = node->results.count > 1 ? node->results.items[1] : indices_of_maxima(b, node);
  gradient_give(
      g, node, 0,
      place_at_indices(b, COMBINE_SUM, g->of_results[0], indices, node_input_shape(node, 0)));
}

#define POOL_WINDOW_PARAMS                                                                         \
  ATTRIBUTE(PoolAttrs, kernel_size, PARAM_INTS),                                                   \
      ATTRIBUTE(PoolAttrs, stride, PARAM_INTS, .fallback = "kernel_size"),                         \
      ATTRIBUTE(PoolAttrs, padding, PARAM_PADDING, .fallback = "0")

#define MAX_POOL(label, rank)                                                                      \
  {                                                                                                \
    .name = (label), .summary = "The maximum of each window, and on request its position.",        \
    .params = PARAMS(OPERAND(x), POOL_WINDOW_PARAMS,                                               \
                     ATTRIBUTE(PoolAttrs, dilation, PARAM_INTS, .fallback = "1"),                  \
                     ATTRIBUTE(PoolAttrs, ceil_mode, PARAM_BOOL, .fallback = "false"),             \
                     ATTRIBUTE(PoolAttrs, return_indices, PARAM_BOOL, .fallback = "false")),       \
    .attrs_size = sizeof(PoolAttrs), .infer = pool_infer, .cost = max_pool_cost,                   \
    .decompose = max_pool_decompose, .gradient = max_pool_gradient, .spatial_rank = (rank),        \
  }

static const OpDef max_pools[] = {MAX_POOL("max_pool1d", 1), MAX_POOL("max_pool2d", 2),
                                  MAX_POOL("max_pool3d", 3)};

static bool avg_pool_infer(Builder *b, Node *node) {
  return ir_require_float(b, node, 0) && pool_infer(b, node);
}

static Cost avg_pool_cost(Calc *calc, const Node *node) {
  return (Cost){
      .flops = size_mul(calc, shape_elements(calc, node_shape(node)), kernel_volume(calc, node))};
}

// How many taps of each window count. Where that varies, it is the same pool over constant ones.
static Value *window_divisors(Builder *b, const Node *node) {
  const PoolAttrs *attrs = node->attrs;
  Window window = pool_window(b->arena, node);
  Shape sizes = spatial_axes(node_input_shape(node, 0));
  Size counted[2 + MAX_SPATIAL_RANK] = {size_of(1), size_of(1)};
  bool varies = attrs->ceil_mode;
  for (int axis = 0; axis < sizes.rank; axis++) {
    Size padding =
        size_add(b->calc, window.padding.before.dims[axis], window.padding.after.dims[axis]);
    counted[2 + axis] =
        attrs->count_include_pad ? size_add(b->calc, sizes.dims[axis], padding) : sizes.dims[axis];
    varies |= !attrs->count_include_pad && padding.value > 0;
  }
  if (!varies) {
    return ir_number_like(b, node->inputs[0], (double)kernel_volume(b->calc, node).value);
  }
  if (attrs->count_include_pad) {
    window.padding.before = (Shape){sizes.rank, NEW_ARRAY(b->arena, Size, sizes.rank)};
  }
  Value *ones = ir_full(b, node->inputs[0]->type.dtype, (Shape){2 + sizes.rank, counted}, 1);
  Shape positions = spatial_axes(node_shape(node));
  return reduce_windows(b, COMBINE_SUM, view_windows(b, ones, &window, positions, 0));
}

static void avg_pool_decompose(Builder *b, const Node *node, Value **results) {
  Value *divisors = window_divisors(b, node);
  results[0] = ir_div(b, pool(b, node, COMBINE_SUM, 0), divisors);
}

#define AVG_POOL(label, rank)                                                                      \
  {                                                                                                \
    .name = (label), .summary = "The mean of each window.",                                        \
    .params = PARAMS(OPERAND(x), POOL_WINDOW_PARAMS,                                               \
                     ATTRIBUTE(PoolAttrs, ceil_mode, PARAM_BOOL, .fallback = "false"),             \
                     ATTRIBUTE(PoolAttrs, count_include_pad, PARAM_BOOL, .fallback = "true"),      \
                     ATTRIBUTE(PoolAttrs, dilation, PARAM_INTS, .fallback = "1")),                 \
    .attrs_size = sizeof(PoolAttrs), .infer = avg_pool_infer, .cost = avg_pool_cost,               \
    .decompose = avg_pool_decompose, .spatial_rank = (rank),                                       \
  }

static const OpDef avg_pools[] = {AVG_POOL("avg_pool1d", 1), AVG_POOL("avg_pool2d", 2),
                                  AVG_POOL("avg_pool3d", 3)};

static bool max_unpool_infer(Builder *b, Node *node) {
  Calc *calc = b->calc;
  PoolAttrs *attrs = node->attrs;
  if (attrs->padding.mode != PADDING_EXPLICIT) {
    return ir_fail(b, "max_unpool2d needs its padding as numbers");
  }
  if (!expand_pool_attrs(b, node) || !settle_padding(b, node, &attrs->padding, NULL) ||
      !ir_require_integer(b, node, 1)) {
    return false;
  }
  Shape x = node_input_shape(node, 0);
  Shape indices = node_input_shape(node, 1);
  if (!same_extents(x, indices)) {
    return ir_fail(b, "max_unpool2d needs an index for each element of %s, but got %s",
                   shape_text(b->arena, x), shape_text(b->arena, indices));
  }
  Size sizes[2];
  for (int axis = 0; axis < 2; axis++) {
    Size last = size_times(calc, attrs->stride.items[axis], size_plus(calc, x.dims[2 + axis], -1));
    Size crop = size_add(calc, attrs->padding.before.dims[axis], attrs->padding.after.dims[axis]);
    sizes[axis] = size_sub(calc, size_plus(calc, last, attrs->kernel_size.items[axis]), crop);
    if (sizes[axis].value < 1) {
      return ir_fail(b, "max_unpool2d's padding %s leaves nothing of axis %d",
                     shape_text(b->arena, attrs->padding.before), 2 + axis);
    }
  }
  return ir_add_result(b, node, node->inputs[0]->type.dtype,
                       with_spatial_axes(b->arena, x, (Shape){2, sizes}));
}

static void max_unpool_decompose(Builder *b, const Node *node, Value **results) {
  results[0] =
      place_at_indices(b, COMBINE_REPLACE, node->inputs[0], node->inputs[1], node_shape(node));
}

const OpDef op_max_unpool2d = {
    .name = "max_unpool2d",
    .summary =
        "Puts each element back at the position that `max_pool2d` took it from, among zeros.",
    .params = PARAMS(OPERAND(x), OPERAND(indices), POOL_WINDOW_PARAMS),
    .attrs_size = sizeof(PoolAttrs),
    .infer = max_unpool_infer,
    .decompose = max_unpool_decompose,
    .spatial_rank = 2,
};

const OpFamily pools_family = {
    .title = "Pooling",
    .ops = OPS(&max_pools[0], &max_pools[1], &max_pools[2], &avg_pools[0], &avg_pools[1],
               &avg_pools[2], &op_max_unpool2d),
};

const OpDef *op_max_pool(int rank) {
  assert(rank >= 1 && rank <= MAX_SPATIAL_RANK);
  return &max_pools[rank - 1];
}

const OpDef *op_avg_pool(int rank) {
  assert(rank >= 1 && rank <= MAX_SPATIAL_RANK);
  return &avg_pools[rank - 1];
}
