// Hands a chain of contractions, with their epilogues as formulas, to
// plan/cpu/contraction/contraction.h.
#include "plan/cpu/planner.h"

#include "ir/op.h"
#include "passes/transform/simplify/simplify.h"
#include "plan/cpu/contraction/contraction.h"
#include "plan/fusion/terms.h"

// With the given shape, and a stride of 0 or 1 along the vector axis.
static Placed place_extra(Planner *planner, const Value *value, Shape shape, int vector_axis) {
  Placed tensor = place_of(planner, value);
  int axis = vector_axis - (shape.rank - tensor.rank);
  if (axis >= 0 && tensor.dims[axis] > 1 && tensor.strides[axis] != 0 &&
      tensor.strides[axis] != 1) {
    tensor =
        reordered_copy(planner, &tensor, value->type.shape, order_with_fastest(tensor.rank, axis));
  }
  return layout_broadcast(&tensor, shape);
}

// `operands` holds the value of each of the formula's operands so far.
static int operand_term(Formula *formula, const Value **operands, const Value *value) {
  Term term;
  if (!value_as_term(value, &term)) {
    int operand = 0;
    while (operand < formula->operand_count && operands[operand] != value) {
      operand++;
    }
    operands[operand] = value;
    formula->operand_count += operand == formula->operand_count;
    term = (Term){.kind = TERM_OPERAND, .dtype = value->type.dtype, .arguments = {operand}};
  }
  return terms_add((Terms){formula->terms, &formula->term_count}, term);
}

void lower_epilogue(Planner *planner, const Node *const *nodes, int count, int vector_axis,
                    Formula *formula, Placed *extras) {
  const Value *operands[MAX_FORMULA_OPERANDS] = {node_result(nodes[0])};
  formula->operand_count = 1;
  FusedGroup *const *of_node = planner->fusion.of_node;
  int last = NO_TERM;
  for (int n = 1; n < count; n++) {
    int terms[3];
    for (int i = 0; i < nodes[n]->input_count; i++) {
      const Value *value = nodes[n]->inputs[i];
      bool computed = value != operands[0] && of_node[value->node->id] == of_node[nodes[0]->id];
      terms[i] = computed ? planner->terms[value->id] : operand_term(formula, operands, value);
    }
    last = terms_add_map((Terms){formula->terms, &formula->term_count}, nodes[n], terms);
    planner->terms[node_result(nodes[n])->id] = last;
  }
  if (last != formula->term_count - 1) {
    formula->terms[formula->term_count++] = formula->terms[last];
  }
  for (int i = 1; i < formula->operand_count; i++) {
    extras[i - 1] = place_extra(planner, operands[i], node_shape(nodes[0]), vector_axis);
  }
}

// A contraction and the maps after it.
static void lower_link(Planner *planner, const Node *const *nodes, int count, Contraction *link) {
  const Node *node = nodes[0];
  Primitive primitive = node->op->primitive;
  bool is_image = primitive == PRIMITIVE_CONVOLVE || primitive == PRIMITIVE_CONVOLVE_TRANSPOSED;
  int rank = node_shape(node).rank;
  int vector_axis = is_image ? 1 : rank - 1;
  link->node = node;
  link->operands[0] = place_of(planner, node->inputs[0]);
  link->operands[1] = place_of(planner, node->inputs[1]);
  lower_epilogue(planner, nodes, count, vector_axis, &link->epilogue, link->extras);
  link->result =
      place_result(planner, node_result(nodes[count - 1]), order_with_fastest(rank, vector_axis));
}

void lower_contractions(Planner *planner, const FusedGroup *group) {
  const NodeList *nodes = &group->nodes;
  int count = 0;
  for (int i = 0; i < nodes->count; i++) {
    count += node_is_contraction(nodes->items[i]);
  }
  Arena *arena = arena_child(planner->arena);
  Contraction *chain = NEW_ARRAY(arena, Contraction, count);
  for (int first = 0, end = 1, link = 0; first < nodes->count; end++) {
    if (end == nodes->count || node_is_contraction(nodes->items[end])) {
      lower_link(planner, &nodes->items[first], end - first, &chain[link++]);
      first = end;
    }
  }
  plan_contractions(planner->plan, chain, count);
  arena_free(arena);
}
