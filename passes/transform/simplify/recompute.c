// A later phase computes a cheap map again, instead of having an earlier phase store it, if all
// that takes is one tensor that is in memory anyway. The gradient of an activation then costs the
// forward pass nothing, however the activation was written.
#include "passes/transform/simplify/simplifier.h"

enum { MOST_RECOMPUTED = 3 }; // Maps in a row.

static bool is_cheap_map(const Value *value) {
  ScalarOp scalar = value->node->op->scalar;
  bool costly = (scalar >= SCALAR_DIV && scalar <= SCALAR_POW) ||
                (scalar >= SCALAR_SQRT && scalar <= SCALAR_ATAN);
  return value_is(value, PRIMITIVE_MAP) && !costly && !value->node->constant;
}

static bool is_in_memory(const Simplifier *s, const Value *old) {
  return s->stored[old->id] || value_is(old, PRIMITIVE_SOURCE) || node_is_contraction(old->node);
}

static bool is_computed_with(const Simplifier *s, const Value *operand, const Value *old) {
  return value_elements(operand) == value_elements(old) && !is_in_memory(s, operand);
}

// `source` becomes the tensor that it needs.
static bool can_recompute(const Simplifier *s, const Value *old, int depth, const Value **source) {
  if (depth == MOST_RECOMPUTED || !is_cheap_map(old)) {
    return false;
  }
  for (int i = 0; i < old->node->input_count; i++) {
    const Value *operand = old->node->inputs[i];
    if (is_computed_with(s, operand, old)) {
      if (!can_recompute(s, operand, depth + 1, source)) {
        return false;
      }
    } else if (value_elements(operand) == value_elements(old)) {
      if (*source && *source != operand) {
        return false;
      }
      *source = operand;
    }
  }
  return true;
}

static Value *recompute(Simplifier *s, const Value *old) {
  Value *operands[3];
  for (int i = 0; i < old->node->input_count; i++) {
    const Value *operand = old->node->inputs[i];
    operands[i] = is_computed_with(s, operand, old) ? recompute(s, operand)
                                                    : rewriter_value(&s->rewriter, operand);
  }
  return share(s, node_result(ir_clone(s->b, old->node, operands)));
}

Value *operand_in_phase(Simplifier *s, const Value *old) {
  const Value *source = NULL;
  bool again = s->node->op->primitive == PRIMITIVE_MAP && old->node->phase < s->node->phase &&
               value_elements(old) == shape_element_count(node_shape(s->node)) &&
               !is_in_memory(s, old) && can_recompute(s, old, 0, &source) && source;
  return again ? recompute(s, old) : rewriter_value(&s->rewriter, old);
}
