// The contraction primitive, and what the rules of all contractions share.
//
// Both gradients run the same nest of loops as the product. Only the roles change: the loops that
// index the operand become the result's, and the others are summed.
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/products.h"

bool infer_product_dtype(Builder *b, const Node *node, int count, DType *dtype) {
  *dtype = node->inputs[0]->type.dtype;
  for (int i = 0; i < count; i++) {
    if (!node->inputs[i]) {
      continue;
    }
    DType other = node->inputs[i]->type.dtype;
    if (other == DTYPE_BOOL) {
      ir_fail(b, "%s needs numbers, but got %s", node->op->name,
              type_text(b->arena, node->inputs[i]->type));
      return ir_hint(b, "convert it first: cast(x, \"f32\")");
    }
    if (dtype_is_float(other) != dtype_is_float(*dtype)) {
      ir_fail(b, "%s cannot combine %s with %s", node->op->name,
              type_text(b->arena, node->inputs[0]->type),
              type_text(b->arena, node->inputs[i]->type));
      return ir_hint(b, "convert the integers first: cast(x, \"%s\")",
                     dtype_name(dtype_is_float(other) ? other : *dtype));
    }
    *dtype = dtype_promote(*dtype, other);
  }
  return true;
}

bool add_sum_result(Builder *b, Node *node, DType sum, Shape shape) {
  DType product;
  if (!infer_product_dtype(b, node, 2, &product)) {
    return false;
  }
  if (dtype_is_float(sum) != dtype_is_float(product) || dtype_promote(product, sum) != sum) {
    return ir_fail(b, "%s cannot sum products of %s in %s", node->op->name, dtype_name(product),
                   dtype_name(sum));
  }
  return ir_add_result(b, node, sum, shape);
}

Cost contraction_cost(Calc *calc, const Node *node, Size macs, const Value *addend) {
  Size outputs = shape_elements(calc, node_shape(node));
  Size flops = size_times(calc, 2, macs);
  return (Cost){.macs = macs,
                .flops = addend ? size_add(calc, flops, outputs) : flops,
                .activations = outputs};
}

static bool follows_loops(Shape shape, Ints axis_loops, Shape loops) {
  for (int axis = 0; axis < axis_loops.count && axis < shape.rank; axis++) {
    int64_t loop = axis_loops.items[axis];
    if (loop >= loops.rank || shape.dims[axis].value != (loop < 0 ? 1 : loops.dims[loop].value)) {
      return false;
    }
  }
  return shape.rank == axis_loops.count;
}

static bool contract_infer(Builder *b, Node *node) {
  const ContractAttrs *nest = node->attrs;
  if (nest->loops.rank > MAX_RANK) {
    return ir_fail(b, "a product over %d indices is more than the %d that netc handles",
                   nest->loops.rank, MAX_RANK);
  }
  Shape x = node_input_shape(node, 0);
  Shape y = node_input_shape(node, 1);
  if (!follows_loops(x, nest->a_loops, nest->loops) ||
      !follows_loops(y, nest->b_loops, nest->loops)) {
    return ir_fail(b, "cannot contract %s with %s over the loops %s", shape_text(b->arena, x),
                   shape_text(b->arena, y), shape_text(b->arena, nest->loops));
  }
  return add_sum_result(b, node, nest->sum, shape_range(nest->loops, 0, (int)nest->result_rank));
}

static Cost contract_cost(Calc *calc, const Node *node) {
  const ContractAttrs *nest = node->attrs;
  return contraction_cost(calc, node, shape_elements(calc, nest->loops), NULL);
}

static Value *factor_gradient(Builder *b, const Node *node, int factor, Value *of_result) {
  const ContractAttrs *nest = node->attrs;
  Ints own = factor == 0 ? nest->a_loops : nest->b_loops;
  Ints other = factor == 0 ? nest->b_loops : nest->a_loops;

  Size loops[MAX_RANK];
  int64_t moved_to[MAX_RANK] = {0};
  bool is_own[MAX_RANK] = {false};
  int count = 0;
  for (int axis = 0; axis < own.count; axis++) {
    int64_t loop = own.items[axis];
    if (loop >= 0) {
      is_own[loop] = true;
      moved_to[loop] = count;
      loops[count++] = nest->loops.dims[loop];
    }
  }
  int result_rank = count;
  for (int loop = 0; loop < nest->loops.rank; loop++) {
    if (!is_own[loop]) {
      moved_to[loop] = count;
      loops[count++] = nest->loops.dims[loop];
    }
  }
  int64_t other_loops[MAX_RANK];
  for (int axis = 0; axis < other.count; axis++) {
    other_loops[axis] = other.items[axis] < 0 ? -1 : moved_to[other.items[axis]];
  }

  ContractAttrs turned = {.loops = {count, loops},
                          .result_rank = result_rank,
                          .a_loops = {(int)nest->result_rank, moved_to},
                          .b_loops = {other.count, other_loops}};
  Value *gradient = ir_contract(b, &turned, of_result, node->inputs[1 - factor]);
  return result_rank == own.count ? gradient
                                  : ir_reshape(b, gradient, node_input_shape(node, factor));
}

static void contract_gradient(Gradients *g, const Node *node) {
  for (int factor = 0; factor < 2; factor++) {
    if (g->wanted[factor]) {
      gradient_give(g, node, factor, factor_gradient(g->builder, node, factor, g->of_results[0]));
    }
  }
}

const OpDef op_contract = {
    .name = "contract",
    .summary = "A sum of products over a nest of loops.",
    .exposure = EXPOSE_INTERNAL,
    .params = PARAMS(OPERAND(a), OPERAND(b), ATTRIBUTE(ContractAttrs, loops, PARAM_SIZES),
                     ATTRIBUTE(ContractAttrs, result_rank, PARAM_INT),
                     ATTRIBUTE(ContractAttrs, a_loops, PARAM_INTS),
                     ATTRIBUTE(ContractAttrs, b_loops, PARAM_INTS),
                     ATTRIBUTE(ContractAttrs, sum, PARAM_DTYPE)),
    .attrs_size = sizeof(ContractAttrs),
    .infer = contract_infer,
    .cost = contract_cost,
    .gradient = contract_gradient,
    .primitive = PRIMITIVE_CONTRACT,
};

Value *ir_contract(Builder *b, const ContractAttrs *nest, Value *x, Value *y) {
  ContractAttrs attrs = *nest;
  attrs.sum = dtype_promote(x->type.dtype, y->type.dtype);
  x = ir_cast(b, x, attrs.sum);
  y = ir_cast(b, y, attrs.sum);
  return ir_apply(b, &op_contract, &attrs, x, y);
}
