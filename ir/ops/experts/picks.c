// Picking is a lookup in the stacked candidates, and its gradient adds each slot's share to the
// candidate that it picked.
#include "ir/ops/experts/picks.h"

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"
#include "ir/ops/products.h"

static Value *last_operand(const Node *node) {
  return node->inputs[node->input_count - 1];
}

// Adds up the slots of `shares` by their index, into one sum for each of `count` candidates.
static void sum_by_index(Builder *b, Value *shares, Value *index, int count, Value **sums) {
  if (b->failed) {
    return;
  }
  Type type = shares->type;
  Shape each = shape_without(b->arena, type.shape, 0);
  Size elements = shape_elements(b->calc, each);
  Shape rows = SHAPE(type.shape.dims[0], elements);
  Value *zeros = ir_full(b, type.dtype, SHAPE(size_of(count), elements), 0);
  Value *targets = ir_expand(b, ir_unsqueeze(b, index, 1), rows);
  Value *stack = ir_scatter(b, COMBINE_SUM, zeros, 0, targets, ir_reshape(b, shares, rows));
  for (int i = 0; i < count; i++) {
    sums[i] = ir_reshape(b, ir_narrow(b, stack, 0, size_of(i), size_of(1)), each);
  }
}

static bool pick_infer(Builder *b, Node *node) {
  Type candidate = node->inputs[0]->type;
  return ir_add_result(b, node, candidate.dtype,
                       shape_join(b->arena, last_operand(node)->type.shape, candidate.shape));
}

static void pick_decompose(Builder *b, const Node *node, Value **results) {
  int count = node->input_count - 1;
  Value *stack = node_result(ir_node(b, &op_stack, &(ConcatAttrs){0}, node->inputs, count));
  results[0] = ir_index_select(b, stack, 0, last_operand(node));
}

static void pick_gradient(Gradients *g, const Node *node) {
  int count = node->input_count - 1;
  Value **sums = NEW_ARRAY(g->builder->arena, Value *, count);
  sum_by_index(g->builder, g->of_results[0], last_operand(node), count, sums);
  for (int i = 0; i < count && !g->builder->failed; i++) {
    gradient_give(g, node, i, sums[i]);
  }
}

// It counts as a view, since training need not keep a copy of the weights for each slot.
const OpDef op_pick = {
    .name = "pick",
    .summary = "For each element of a vector of indices, one of several tensors of the same shape.",
    .exposure = EXPOSE_INTERNAL,
    .params = PARAMS({.name = "operands", .kind = PARAM_REST}),
    .infer = pick_infer,
    .decompose = pick_decompose,
    .gradient = pick_gradient,
    .is_view = true,
    .is_movement = true,
};

typedef struct {
  int64_t count;
} OuterAttrs;

static bool outer_infer(Builder *b, Node *node) {
  Shape matrix = SHAPE(node_input_shape(node, 0).dims[1], node_input_shape(node, 1).dims[1]);
  DType dtype;
  bool fine = infer_product_dtype(b, node, 2, &dtype);
  for (int64_t i = 0; fine && i < ((const OuterAttrs *)node->attrs)->count; i++) {
    fine = ir_add_result(b, node, dtype, matrix);
  }
  return fine;
}

static Cost outer_cost(Calc *calc, const Node *node) {
  Size macs = size_mul(calc, shape_elements(calc, node_input_shape(node, 0)),
                       node_input_shape(node, 1).dims[1]);
  Cost cost = contraction_cost(calc, node, macs, NULL);
  cost.activations = size_times(calc, node->results.count, cost.activations);
  return cost;
}

static void outer_decompose(Builder *b, const Node *node, Value **results) {
  Value *columns = ir_unsqueeze(b, node->inputs[0], 2);
  Value *products = ir_mul(b, columns, ir_unsqueeze(b, node->inputs[1], 1));
  sum_by_index(b, products, last_operand(node), node->results.count, results);
}

const OpDef op_picked_outer = {
    .name = "picked_outer",
    .summary = "For each index, the sum of the outer products of the rows that have it.",
    .exposure = EXPOSE_INTERNAL,
    .params =
        PARAMS(OPERAND(a), OPERAND(b), OPERAND(index), ATTRIBUTE(OuterAttrs, count, PARAM_INT)),
    .attrs_size = sizeof(OuterAttrs),
    .infer = outer_infer,
    .cost = outer_cost,
    .decompose = outer_decompose,
    .gradient = gradient_none, // Only a backward pass holds it, and none is differentiated again.
};

typedef struct {
  int64_t summed_axis; // Of the matrices.
} ProductAttrs;

static int summed_axis(const Node *node) {
  return (int)((const ProductAttrs *)node->attrs)->summed_axis;
}

static bool picks_fit(const Node *node) {
  int64_t axis = ((const ProductAttrs *)node->attrs)->summed_axis;
  Shape x = node_input_shape(node, 0);
  bool fit = node->input_count > 2 && x.rank == 2 && (axis == 0 || axis == 1) &&
             same_extents(last_operand(node)->type.shape, SHAPE(x.dims[0]));
  for (int i = 1; fit && i < node->input_count - 1; i++) {
    Shape matrix = node_input_shape(node, i);
    fit = matrix.rank == 2 && same_extents(matrix, node_input_shape(node, 1)) &&
          shape_extent(matrix, (int)axis) == shape_extent(x, 1);
  }
  return fit;
}

static bool product_infer(Builder *b, Node *node) {
  if (!picks_fit(node)) {
    return ir_fail(b, "picked_product needs rows, matrices that fit them, and an index for each");
  }
  Size kept = node_input_shape(node, 1).dims[1 - summed_axis(node)];
  DType dtype;
  return infer_product_dtype(b, node, 2, &dtype) &&
         ir_add_result(b, node, dtype, SHAPE(node_input_shape(node, 0).dims[0], kept));
}

static Cost product_cost(Calc *calc, const Node *node) {
  Size macs =
      size_mul(calc, shape_elements(calc, node_shape(node)), node_input_shape(node, 0).dims[1]);
  return contraction_cost(calc, node, macs, NULL);
}

// Each slot reads at most one matrix. Which is unknown, so the first stands for them all.
static void product_traffic(Calc *calc, const Node *node, Traffic *traffic) {
  Size used = size_min(calc, size_of(node->input_count - 2), node_shape(node).dims[0]);
  for (int i = 1; i < node->input_count - 1; i++) {
    traffic->read[i] = i == 1 ? size_mul(calc, used, traffic->read[i]) : size_of(0);
  }
}

static void product_decompose(Builder *b, const Node *node, Value **results) {
  Value *matrices =
      node_result(ir_node(b, &op_pick, NULL, node->inputs + 1, node->input_count - 1));
  Shape y = node_shape(node);
  ContractAttrs nest = {.loops = SHAPE(y.dims[0], y.dims[1], node_input_shape(node, 0).dims[1]),
                        .result_rank = 2,
                        .a_loops = INTS(0, 2),
                        .b_loops = INTS(0, 2 - summed_axis(node), 1 + summed_axis(node))};
  results[0] = ir_contract(b, &nest, node->inputs[0], matrices);
}

// `picking` holds the operands of a `pick`.
static Value *picked_product(Builder *b, Value *x, Value *const *picking, int count, int axis) {
  Value **operands = NEW_ARRAY(b->arena, Value *, count + 1);
  operands[0] = x;
  for (int i = 0; i < count; i++) {
    operands[i + 1] = picking[i];
  }
  return node_result(ir_node(b, &op_picked_product, &(ProductAttrs){axis}, operands, count + 1));
}

static void product_gradient(Gradients *g, const Node *node) {
  Builder *b = g->builder;
  Value *dy = g->of_results[0];
  int axis = summed_axis(node);
  int count = node->input_count - 2;
  if (g->wanted[0]) {
    gradient_give(g, node, 0, picked_product(b, dy, node->inputs + 1, count + 1, 1 - axis));
  }
  bool learns = false;
  for (int i = 1; i <= count; i++) {
    learns |= g->wanted[i];
  }
  if (learns) {
    Value *operands[] = {dy, dy, last_operand(node)};
    operands[axis] = node->inputs[0];
    const Node *sums = ir_node(b, &op_picked_outer, &(OuterAttrs){count}, operands, 3);
    for (int i = 0; i < count && !b->failed; i++) {
      gradient_give(g, node, 1 + i, sums->results.items[i]);
    }
  }
}

const OpDef op_picked_product = {
    .name = "picked_product",
    .summary = "Each row of `x` times the matrix that its index picks.",
    .exposure = EXPOSE_INTERNAL,
    .params = PARAMS(OPERAND(x), {.name = "picking", .kind = PARAM_TENSORS},
                     ATTRIBUTE(ProductAttrs, summed_axis, PARAM_INT)),
    .attrs_size = sizeof(ProductAttrs),
    .infer = product_infer,
    .cost = product_cost,
    .traffic = product_traffic,
    .reference_moves_more = true,
    .decompose = product_decompose,
    .gradient = product_gradient,
};

Value *ir_picked_linear(Builder *b, Value *x, const Node *pick) {
  return picked_product(b, x, pick->inputs, pick->input_count, 1);
}
