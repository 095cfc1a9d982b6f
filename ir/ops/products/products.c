// Matrix products. Each is one contraction, which broadcasts and transposes without copying.
#include "ir/ops/products.h"

#include "ir/ops/elementwise.h"

static Size macs_over_last_axis(Calc *calc, const Node *node, int factor) {
  return size_mul(calc, shape_elements(calc, node_shape(node)),
                  shape_dim(node_input_shape(node, factor), -1));
}

static bool linear_infer(Builder *b, Node *node) {
  Shape x = node_input_shape(node, 0);
  Shape weight = node_input_shape(node, 1);
  if (x.rank == 0) {
    return ir_fail(b, "linear needs an axis of features, but its input is a scalar");
  }
  if (weight.rank != 2 || weight.dims[1].value != shape_dim(x, -1).value) {
    ir_fail(b, "linear on %s needs a weight of [out_features, %s], but got %s",
            shape_text(b->arena, x), size_text(b->arena, shape_dim(x, -1)),
            shape_text(b->arena, weight));
    if (weight.rank == 2 && weight.dims[0].value == shape_dim(x, -1).value) {
      ir_hint(b, "the weight fits after transpose(0, 1)");
    }
    return false;
  }
  const Value *bias = node->inputs[2];
  if (bias && !same_extents(bias->type.shape, SHAPE(weight.dims[0]))) {
    return ir_fail(b, "linear with a weight of %s needs a bias of [%s], but got %s",
                   shape_text(b->arena, weight), size_text(b->arena, weight.dims[0]),
                   shape_text(b->arena, bias->type.shape));
  }
  DType dtype;
  return infer_product_dtype(b, node, 3, &dtype) &&
         ir_add_result(b, node, dtype, shape_with(b->arena, x, -1, weight.dims[0]));
}

static Cost linear_cost(Calc *calc, const Node *node) {
  return contraction_cost(calc, node, macs_over_last_axis(calc, node, 0), node->inputs[2]);
}

static void linear_decompose(Builder *b, const Node *node, Value **results) {
  Shape y = node_shape(node);
  int64_t x_loops[MAX_RANK];
  for (int axis = 0; axis < y.rank; axis++) {
    x_loops[axis] = axis < y.rank - 1 ? axis : y.rank;
  }
  ContractAttrs nest = {
      .loops = shape_insert(b->arena, y, y.rank, shape_dim(node_input_shape(node, 0), -1)),
      .result_rank = y.rank,
      .a_loops = {y.rank, x_loops},
      .b_loops = INTS(y.rank - 1, y.rank)};
  Value *product = ir_contract(b, &nest, node->inputs[0], node->inputs[1]);
  results[0] = node->inputs[2] ? ir_add(b, product, node->inputs[2]) : product;
}

const OpDef op_linear = {
    .name = "linear",
    .summary = "Multiplies the last axis by a transposed weight, and adds a bias.",
    .exposure = EXPOSE_LAYER,
    .params = PARAMS(OPERAND(x), OPERAND(weight), OPTIONAL_OPERAND(bias)),
    .infer = linear_infer,
    .cost = linear_cost,
    .decompose = linear_decompose,
};

static Shape batch_axes(Shape matrices) {
  return shape_range(matrices, 0, matrices.rank > 2 ? matrices.rank - 2 : 0);
}

static bool matmul_shape(Builder *b, Shape left, Shape right, Shape *result) {
  Arena *arena = b->arena;
  if (left.rank == 0 || right.rank == 0) {
    ir_fail(b, "cannot multiply %s by %s as matrices: a scalar has no rows or columns",
            shape_text(arena, left), shape_text(arena, right));
    return ir_hint(b, "`*` multiplies by a scalar");
  }
  Size columns = shape_dim(left, -1);
  Size rows = shape_dim(right, right.rank > 1 ? -2 : -1);
  if (columns.value != rows.value) {
    ir_fail(b, "cannot multiply %s by %s: %s columns against %s rows", shape_text(arena, left),
            shape_text(arena, right), size_text(arena, columns), size_text(arena, rows));
    if (columns.value == shape_dim(right, -1).value) {
      ir_hint(b, "the right operand fits after transpose(-2, -1)");
    }
    return false;
  }
  if (!shape_broadcast(arena, batch_axes(left), batch_axes(right), result)) {
    return ir_fail(b, "cannot multiply %s by %s: the batch axes %s and %s do not broadcast",
                   shape_text(arena, left), shape_text(arena, right),
                   shape_text(arena, batch_axes(left)), shape_text(arena, batch_axes(right)));
  }
  if (left.rank > 1) {
    *result = shape_insert(arena, *result, result->rank, shape_dim(left, -2));
  }
  if (right.rank > 1) {
    *result = shape_insert(arena, *result, result->rank, shape_dim(right, -1));
  }
  return true;
}

static bool matmul_infer(Builder *b, Node *node) {
  Shape shape = {0};
  DType dtype;
  return matmul_shape(b, node_input_shape(node, 0), node_input_shape(node, 1), &shape) &&
         infer_product_dtype(b, node, 2, &dtype) && ir_add_result(b, node, dtype, shape);
}

static Cost matmul_cost(Calc *calc, const Node *node) {
  return contraction_cost(calc, node, macs_over_last_axis(calc, node, 0), NULL);
}

// Aligns an operand's batch axes with the last of `batch`, and gives their number.
static int assign_batch_loops(Shape operand, Shape batch, int64_t *loops) {
  int count = batch_axes(operand).rank;
  for (int axis = 0; axis < count; axis++) {
    int loop = batch.rank - count + axis;
    loops[axis] = operand.dims[axis].value == batch.dims[loop].value ? loop : -1;
  }
  return count;
}

static void matmul_decompose(Builder *b, const Node *node, Value **results) {
  Shape left = node_input_shape(node, 0);
  Shape right = node_input_shape(node, 1);
  Shape y = node_shape(node);
  Shape batch = shape_range(y, 0, y.rank - (left.rank > 1) - (right.rank > 1));

  int64_t left_loops[MAX_RANK];
  int axis = assign_batch_loops(left, batch, left_loops);
  if (left.rank > 1) {
    left_loops[axis++] = batch.rank;
  }
  left_loops[axis] = y.rank;

  int64_t right_loops[MAX_RANK];
  axis = assign_batch_loops(right, batch, right_loops);
  right_loops[axis] = y.rank;
  if (right.rank > 1) {
    right_loops[axis + 1] = y.rank - 1;
  }

  ContractAttrs nest = {.loops = shape_insert(b->arena, y, y.rank, shape_dim(left, -1)),
                        .result_rank = y.rank,
                        .a_loops = {left.rank, left_loops},
                        .b_loops = {right.rank, right_loops}};
  results[0] = ir_contract(b, &nest, node->inputs[0], node->inputs[1]);
}

const OpDef op_matmul = {
    .name = "matmul",
    .summary = "The matrix product `a @ b`, which takes vectors too and broadcasts batch axes.",
    .params = PARAMS(OPERAND(a), OPERAND(b)),
    .infer = matmul_infer,
    .cost = matmul_cost,
    .decompose = matmul_decompose,
    .onnx = "MatMul",
};

static bool bmm_infer(Builder *b, Node *node) {
  Shape left = node_input_shape(node, 0);
  Shape right = node_input_shape(node, 1);
  if (left.rank != 3 || right.rank != 3 || left.dims[0].value != right.dims[0].value) {
    ir_fail(b, "bmm needs [batch, n, m] and [batch, m, p], but got %s and %s",
            shape_text(b->arena, left), shape_text(b->arena, right));
    return ir_hint(b, "matmul takes any rank, and broadcasts");
  }
  return matmul_infer(b, node);
}

const OpDef op_bmm = {
    .name = "bmm",
    .summary = "The products of two equally long batches of matrices.",
    .params = PARAMS(OPERAND(a), OPERAND(b)),
    .infer = bmm_infer,
    .cost = matmul_cost,
    .decompose = matmul_decompose,
};

static bool addmm_infer(Builder *b, Node *node) {
  Shape addend = node_input_shape(node, 0);
  Shape left = node_input_shape(node, 1);
  Shape right = node_input_shape(node, 2);
  if (left.rank != 2 || right.rank != 2) {
    ir_fail(b, "addmm multiplies two matrices, but got %s and %s", shape_text(b->arena, left),
            shape_text(b->arena, right));
    return ir_hint(b, "`c + a @ b` takes any rank");
  }
  Shape shape = {0};
  if (!matmul_shape(b, left, right, &shape)) {
    return false;
  }
  if (!broadcasts_to(addend, shape)) {
    return ir_fail(b, "addmm cannot add %s to a product of %s", shape_text(b->arena, addend),
                   shape_text(b->arena, shape));
  }
  DType dtype;
  return infer_product_dtype(b, node, 3, &dtype) && ir_add_result(b, node, dtype, shape);
}

static Cost addmm_cost(Calc *calc, const Node *node) {
  return contraction_cost(calc, node, macs_over_last_axis(calc, node, 1), node->inputs[0]);
}

static void addmm_decompose(Builder *b, const Node *node, Value **results) {
  results[0] = ir_add(b, ir_matmul(b, node->inputs[1], node->inputs[2]), node->inputs[0]);
}

const OpDef op_addmm = {
    .name = "addmm",
    .summary = "`c + a @ b` for two matrices.",
    .params = PARAMS(OPERAND(c), OPERAND(a), OPERAND(b)),
    .infer = addmm_infer,
    .cost = addmm_cost,
    .decompose = addmm_decompose,
};

const OpFamily products_family = {
    .title = "Products",
    .ops = OPS(&op_linear, &op_matmul, &op_bmm, &op_addmm, &op_einsum, &op_contract),
};

bool same_extents(Shape a, Shape b) {
  return broadcasts_to(a, b) && broadcasts_to(b, a);
}

bool broadcasts_to(Shape shape, Shape target) {
  for (int back = 1; back <= shape.rank; back++) {
    int64_t extent = shape_extent(shape, -back);
    if (back > target.rank || (extent != 1 && extent != shape_extent(target, -back))) {
      return false;
    }
  }
  return true;
}

Value *ir_matmul(Builder *b, Value *x, Value *y) {
  return ir_apply(b, &op_matmul, NULL, x, y);
}

Value *ir_linear(Builder *b, Value *x, Value *weight, Value *bias) {
  return ir_apply(b, &op_linear, NULL, x, weight, bias);
}
