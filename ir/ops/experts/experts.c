// A mixture of experts. A slot is one of a token's k choices. Each slot picks its expert's weights
// by index, the expert's graph runs on all slots at once, and the gates weigh what it gives.
#include "ir/ops/elementwise.h"
#include "ir/ops/experts/batching.h"
#include "ir/ops/experts/picks.h"
#include "ir/ops/movement.h"
#include "ir/ops/products.h"
#include "ir/ops/reductions.h"
#include "ir/ops/sequences.h"
#include "ir/sizes/series.h"

#include <assert.h>
#include <inttypes.h>

enum { TOKENS, GATES, INDICES, FIRST_WEIGHT };

static int weights_per_expert(const Node *node) {
  return ((const MoeAttrs *)node->attrs)->expert->inputs.count - 1;
}

static Shape without_last_axis(Shape shape) {
  return shape_range(shape, 0, shape.rank - 1);
}

static bool check_choices(Builder *b, const Node *node) {
  Shape x = node_input_shape(node, TOKENS);
  Shape gates = node_input_shape(node, GATES);
  Shape indices = node_input_shape(node, INDICES);
  if (x.rank == 0 || gates.rank != x.rank || !same_extents(gates, indices) ||
      !same_extents(without_last_axis(x), without_last_axis(gates))) {
    return ir_fail(b, "moe needs k gates and k indices for each token of %s, but got %s and %s",
                   shape_text(b->arena, x), shape_text(b->arena, gates),
                   shape_text(b->arena, indices));
  }
  int64_t experts = ((const MoeAttrs *)node->attrs)->num_experts;
  int64_t chosen = shape_extent(gates, -1);
  if (chosen < 1 || chosen > experts) {
    return ir_fail(b, "moe cannot choose %" PRId64 " of %" PRId64 " experts", chosen, experts);
  }
  return ir_require_float(b, node, GATES) && ir_require_integer(b, node, INDICES);
}

static bool moe_infer(Builder *b, Node *node) {
  const MoeAttrs *attrs = node->attrs;
  if (!check_choices(b, node)) {
    return false;
  }
  assert(node->input_count == FIRST_WEIGHT + attrs->num_experts * weights_per_expert(node));
  Type answer = attrs->expert->outputs.items[0].value->type;
  if (answer.shape.rank != 2 || answer.shape.dims[0].value != 1 || !dtype_is_float(answer.dtype)) {
    return ir_fail(b,
                   "an expert must turn a token of %s into floats of [1, features], but gives %s",
                   shape_text(b->arena, attrs->expert->inputs.items[0]->type.shape),
                   type_text(b->arena, answer));
  }
  return ir_add_result(
      b, node, dtype_promote(answer.dtype, node->inputs[GATES]->type.dtype),
      shape_with(b->arena, node_input_shape(node, TOKENS), -1, answer.shape.dims[1]));
}

static Cost moe_cost(Calc *calc, const Node *node) {
  const MoeAttrs *attrs = node->attrs;
  Cost each = graph_work(calc->arena, attrs->expert, NULL);
  Shape gates = node_input_shape(node, GATES);
  Size slots = shape_elements(calc, gates);
  Size outputs = shape_elements(calc, node_shape(node));
  Size weighed =
      attrs->weigh_inputs ? shape_elements(calc, node_input_shape(node, TOKENS)) : outputs;
  Size weighing = size_sub(
      calc, size_mul(calc, size_add(calc, outputs, weighed), shape_dim(gates, -1)), outputs);
  return (Cost){.macs = size_mul(calc, slots, each.macs),
                .masked_macs = size_mul(calc, slots, each.masked_macs),
                .flops = size_add(calc, size_mul(calc, slots, each.flops), weighing),
                .activations = size_mul(calc, slots, each.activations)};
}

// Each token picks k of the experts evenly and on its own, so all the tokens miss a given one with
// the chance (1 − k / experts)^tokens. Of each of an expert's weights, the first that is stored in
// some format stands for all that are, so that the expected elements are rounded up only once.
static void moe_traffic(Calc *calc, const Node *node, Traffic *traffic) {
  int64_t experts = ((const MoeAttrs *)node->attrs)->num_experts;
  Shape gates = node_input_shape(node, GATES);
  Size tokens = shape_elements(calc, without_last_axis(gates));
  Size missed = size_sub(calc, size_of(experts), shape_dim(gates, -1));
  int each = weights_per_expert(node);
  for (int i = FIRST_WEIGHT; i < node->input_count; i++) {
    if (size_is(traffic->read[i], 0)) {
      continue;
    }
    int64_t alike = 1;
    for (int other = i + each; other < node->input_count; other += each) {
      if (type_format(node->inputs[other]->type) == type_format(node->inputs[i]->type)) {
        traffic->read[other] = size_of(0);
        alike++;
      }
    }
    Size all = size_times(calc, alike, traffic->read[i]);
    traffic->read[i] = size_is(missed, 0)
                           ? all
                           : size_sub(calc, all, size_decayed(calc, all, missed, experts, tokens));
  }
}

static Value *pick_weight(Builder *b, const Node *node, int weight, Value *indices) {
  int experts = (int)((const MoeAttrs *)node->attrs)->num_experts;
  Value **operands = NEW_ARRAY(b->arena, Value *, experts + 1);
  for (int i = 0; i < experts; i++) {
    operands[i] = node->inputs[FIRST_WEIGHT + i * weights_per_expert(node) + weight];
  }
  operands[experts] = indices;
  return node_result(ir_node(b, &op_pick, NULL, operands, experts + 1));
}

static void moe_decompose(Builder *b, const Node *node, Value **results) {
  const MoeAttrs *attrs = node->attrs;
  const Graph *expert = attrs->expert;
  Shape gates = node_input_shape(node, GATES);
  Size slots = shape_elements(b->calc, gates);
  Size features = shape_dim(node_input_shape(node, TOKENS), -1);

  Value **inputs = NEW_ARRAY(b->arena, Value *, expert->inputs.count);
  Value *tokens = ir_expand(b, ir_unsqueeze(b, node->inputs[TOKENS], gates.rank - 1),
                            shape_insert(b->arena, gates, gates.rank, features));
  if (attrs->weigh_inputs) {
    Value *scales = ir_cast(b, node->inputs[GATES], tokens->type.dtype);
    tokens = ir_mul(b, tokens, ir_unsqueeze(b, scales, gates.rank));
  }
  inputs[0] = ir_reshape(b, tokens, SHAPE(slots, size_of(1), features));
  Value *indices = ir_reshape(b, node->inputs[INDICES], SHAPE(slots));
  for (int i = 1; i < expert->inputs.count; i++) {
    inputs[i] = pick_weight(b, node, i - 1, indices);
  }

  Value *answers =
      ir_reshape(b, ir_apply_batched(b, expert, inputs, slots),
                 shape_insert(b->arena, gates, gates.rank, shape_dim(node_shape(node), -1)));
  Value *weighed = attrs->weigh_inputs
                       ? ir_cast(b, answers, node_result(node)->type.dtype)
                       : ir_mul(b, answers, ir_unsqueeze(b, node->inputs[GATES], gates.rank));
  results[0] = ir_sum(b, weighed, INTS(gates.rank - 1), false);
}

const OpDef op_moe = {
    .name = "moe",
    .summary = "`moe(x, gates, indices, expert, num_experts, *rest, weigh_inputs=false)` owns "
               "`num_experts` copies of the "
               "weights of the `def` `expert`. It sends each token to those that `indices` name, "
               "and sums their answers weighted by `gates`.",
    .exposure = EXPOSE_SYNTAX,
    .params = PARAMS(
        OPERAND(x), OPERAND(gates), OPERAND(indices), {.name = "weights", .kind = PARAM_TENSORS},
        ATTRIBUTE(MoeAttrs, num_experts, PARAM_INT), ATTRIBUTE(MoeAttrs, weigh_inputs, PARAM_BOOL)),
    .attrs_size = sizeof(MoeAttrs),
    .infer = moe_infer,
    .cost = moe_cost,
    .traffic = moe_traffic,
    .reference_moves_more = true,
    .decompose = moe_decompose,
};

const OpFamily experts_family = {
    .title = "Mixtures of experts",
    .ops = OPS(&op_moe, &op_pick, &op_picked_product, &op_picked_outer),
};
