#include "passes/transform/gradients/propagation.h"

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/sources.h"

void gradient_accumulate(const Propagation *p, const Value *value, Value *gradient) {
  Value **total = &p->gradients[value->id];
  *total = *total ? ir_add(p->builder, *total, gradient) : gradient;
}

static void fail_without_gradient(Builder *b, const Node *node) {
  const char *kind =
      node->op == &op_unknown ? ((const UnknownAttrs *)node->attrs)->op_type : node->op->name;
  ir_fail(b, "'%s' has no gradient: netc knows no more of this %s op than its shape", node->name,
          kind);
  ir_hint(b, "--freeze the weights before it, so that no gradient has to pass through it");
}

void work_for_gradient(Builder *b, const Node *node) {
  builder_work_for(b, node);
  b->phase = node->phase == PHASE_LOSS ? PHASE_LOSS_BACKWARD : PHASE_BACKWARD;
}

Value **apply_gradient_rule(const Propagation *p, const Node *node, const Node *seen) {
  Builder *b = p->builder;
  Value **of_results = &p->gradients[node_result(node)->id];
  bool reached = false;
  for (int i = 0; i < node->results.count; i++) {
    reached |= of_results[i] != NULL;
  }
  if (!reached || node_is_source(node)) {
    return NULL;
  }
  work_for_gradient(b, node);
  if (!node->op->gradient) {
    fail_without_gradient(b, node);
    return NULL;
  }
  bool *wanted = NEW_ARRAY(b->arena, bool, node->input_count);
  for (int i = 0; i < node->input_count; i++) {
    wanted[i] = node->inputs[i] && p->needs[node->inputs[i]->id];
  }
  Gradients g = {b, of_results, wanted, NEW_ARRAY(b->arena, Value *, node->input_count)};
  node->op->gradient(&g, seen);
  for (int i = 0; i < node->input_count; i++) {
    g.of_inputs[i] = wanted[i] ? g.of_inputs[i] : NULL;
  }
  return g.of_inputs;
}

static void propagate_through(const Propagation *p, const Node *node) {
  Value **terms = apply_gradient_rule(p, node, node);
  for (int i = 0; terms && i < node->input_count; i++) {
    if (terms[i]) {
      gradient_accumulate(p, node->inputs[i], terms[i]);
    }
  }
}

void gradients_propagate(const Propagation *p, int count) {
  Builder *b = p->builder;
  NodeList exits = {0}; // They follow their loop's end before another loop begins.
  for (int id = count - 1; id >= 0 && !b->failed; id--) {
    const Node *node = b->graph->nodes.items[id];
    if (primitive_leaves_loop(node->op->primitive)) {
      list_push(b->arena, &exits, node);
    } else if (node->op->primitive == PRIMITIVE_LOOP_END) {
      propagate_through_loop(p, node, &exits);
      exits.count = 0;
      id = node->loop->id;
    } else {
      propagate_through(p, node);
    }
  }
}
