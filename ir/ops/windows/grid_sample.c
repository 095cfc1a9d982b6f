// grid_sample: bilinear, with zeros outside the image. Unlike interpolate's, its coordinates are
// data, so working them out counts.
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/resampling.h"
#include "ir/ops/sliding.h"
#include "ir/sources.h"

static bool grid_sample_infer(Builder *b, Node *node) {
  if (!require_image(b, node) || !ir_require_float(b, node, 0) || !ir_require_float(b, node, 1)) {
    return false;
  }
  Type x = node->inputs[0]->type;
  Type grid = node->inputs[1]->type;
  if (grid.shape.rank != 4 || grid.shape.dims[0].value != x.shape.dims[0].value ||
      grid.shape.dims[3].value != 2) {
    return ir_fail(b, "grid_sample on %s needs a grid of [%s, height, width, 2], but got %s",
                   shape_text(b->arena, x.shape), size_text(b->arena, x.shape.dims[0]),
                   shape_text(b->arena, grid.shape));
  }
  return ir_add_result(b, node, dtype_promote(x.dtype, grid.dtype),
                       with_spatial_axes(b->arena, x.shape, shape_range(grid.shape, 1, 3)));
}

// A point takes 5 for each coordinate and 4 for its corners' weights. A channel then takes 4
// products and their sum.
static Cost grid_sample_cost(Calc *calc, const Node *node) {
  Size points = shape_elements(calc, shape_range(node_input_shape(node, 1), 0, 3));
  return (Cost){
      .flops = size_add(calc, cost_per_element(calc, node, 7).flops, size_times(calc, 14, points))};
}

// The pixel before or after each point along one axis. Each is [batch, 1, points].
typedef struct {
  Value *position; // Clamped to the image.
  Value *inside;
  Value *weight;
} Neighbour;

static Neighbour neighbour_at(Builder *b, Value *position, int64_t size, Value *weight) {
  Value *clamped = ir_binary(b, SCALAR_MAX, position, ir_integer(b, DTYPE_I64, 0));
  clamped = ir_binary(b, SCALAR_MIN, clamped, ir_integer(b, DTYPE_I64, size - 1));
  return (Neighbour){clamped, ir_binary(b, SCALAR_EQUAL, clamped, position), weight};
}

// The grid holds the width's coordinate first, and spans the image from -1 to 1.
static void find_neighbours(Builder *b, const Node *node, int axis, Shape points,
                            Neighbour pair[2]) {
  const GridSampleAttrs *attrs = node->attrs;
  int64_t size = shape_extent(node_input_shape(node, 0), axis);
  Value *at =
      ir_reshape(b, ir_narrow(b, node->inputs[1], 3, size_of(3 - axis), size_of(1)), points);
  at = ir_mul_number(b, at, (double)(attrs->align_corners ? size - 1 : size) / 2);
  at = ir_add_number(b, at, (double)(size - 1) / 2);
  Value *whole = ir_unary(b, SCALAR_FLOOR, at);
  Value *fraction = ir_sub(b, at, whole);
  Value *before = ir_cast(b, whole, DTYPE_I64);
  pair[0] = neighbour_at(b, before, size, ir_sub(b, ir_number_like(b, at, 1), fraction));
  pair[1] = neighbour_at(b, ir_add(b, before, ir_integer(b, DTYPE_I64, 1)), size, fraction);
}

static void grid_sample_decompose(Builder *b, const Node *node, Value **results) {
  Shape x = node_input_shape(node, 0);
  Size point_count = shape_elements(b->calc, spatial_axes(node_shape(node)));
  Shape points = SHAPE(x.dims[0], size_of(1), point_count);
  Neighbour rows[2];
  Neighbour columns[2];
  find_neighbours(b, node, 2, points, rows);
  find_neighbours(b, node, 3, points, columns);

  Value *planes = ir_reshape(b, node->inputs[0],
                             SHAPE(x.dims[0], x.dims[1], shape_elements(b->calc, spatial_axes(x))));
  Value *width = ir_integer(b, DTYPE_I64, shape_extent(x, 3));
  Value *zero = ir_number_like(b, planes, 0);
  Value *sum = NULL;
  for (int corner = 0; corner < 4; corner++) {
    Neighbour row = rows[corner / 2];
    Neighbour column = columns[corner % 2];
    Value *index = ir_add(b, ir_mul(b, row.position, width), column.position);
    Value *pixels =
        ir_gather(b, planes, 2, ir_expand(b, index, SHAPE(x.dims[0], x.dims[1], point_count)));
    pixels = ir_where(b, ir_binary(b, SCALAR_AND, row.inside, column.inside), pixels, zero);
    Value *term = ir_mul(b, pixels, ir_mul(b, row.weight, column.weight));
    sum = sum ? ir_add(b, sum, term) : term;
  }
  results[0] = ir_reshape(b, sum, node_shape(node));
}

const OpDef op_grid_sample = {
    .name = "grid_sample",
    .summary = "Samples an image bilinearly at the points of a grid, with zeros outside it.",
    .params = PARAMS(OPERAND(x), OPERAND(grid),
                     ATTRIBUTE(GridSampleAttrs, align_corners, PARAM_BOOL, .fallback = "false")),
    .attrs_size = sizeof(GridSampleAttrs),
    .infer = grid_sample_infer,
    .cost = grid_sample_cost,
    .decompose = grid_sample_decompose,
    .spatial_rank = 2,
};
