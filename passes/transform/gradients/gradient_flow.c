// One walk forwards marks what depends on a tensor that learns, and one walk backwards counts the
// gradients that arrive at each marked value.
#include "passes/transform/gradients/gradient_flow.h"

#include "ir/ops/loops.h"
#include "ir/sources.h"

// Marks the states that get a marked value from the trip before. False if there are no new ones.
static bool mark_states(const Node *end, bool *needs) {
  bool changed = false;
  for (int i = 0; i < loop_state_count(end); i++) {
    Carried carried = loop_carried(end, i);
    changed |= needs[carried.next->id] && !needs[carried.state->id];
    needs[carried.state->id] |= needs[carried.next->id];
  }
  return changed;
}

bool *values_needing_gradients(Arena *arena, const Graph *graph, ValueList sources) {
  bool *needs = NEW_ARRAY(arena, bool, graph->value_count);
  for (int i = 0; i < sources.count; i++) {
    needs[sources.items[i]->id] = true;
  }
  for (int n = 0; n < graph->nodes.count; n++) {
    const Node *node = graph->nodes.items[n];
    bool depends = false;
    for (int i = 0; i < node->input_count; i++) {
      depends |= node->inputs[i] && needs[node->inputs[i]->id];
    }
    for (int i = 0; depends && node->op->gradient != gradient_none && i < node->results.count;
         i++) {
      const Value *result = node->results.items[i];
      needs[result->id] = dtype_is_float(result->type.dtype);
    }
    if (node->op->primitive == PRIMITIVE_LOOP_END && mark_states(node, needs)) {
      n = node->loop->id;
    }
  }
  return needs;
}

static bool mark_named_input(const Graph *model, const char *name, bool *named, Diags *diags) {
  const char **names = NEW_ARRAY(diags->arena, const char *, model->inputs.count);
  for (int i = 0; i < model->inputs.count; i++) {
    const Value *input = model->inputs.items[i];
    names[i] = input->node->name;
    if (string_equal(names[i], name)) {
      named[i] = true;
      return dtype_is_float(input->type.dtype) ||
             diag_fail(diags, input->node->span, "input '%s' is %s, and only floats have gradients",
                       name, type_text(diags->arena, input->type));
    }
  }
  return diag_fail(diags, NOWHERE, "--grad-input names '%s', but the inputs are: %s", name,
                   string_join(diags->arena, names, model->inputs.count, ", "));
}

static bool choose_sources(Arena *arena, const Graph *model, const BackwardRequest *request,
                           ValueList *sources, Diags *diags) {
  bool has_parameters = false;
  for (int i = 0; i < model->weights.count; i++) {
    Value *value = model->weights.items[i];
    const Weight *weight = value_weight(value);
    has_parameters |= weight->role == ROLE_PARAMETER;
    if (weight->role == ROLE_PARAMETER && !weight->frozen && dtype_is_float(value->type.dtype)) {
      list_push(arena, sources, value);
    }
  }
  bool *named = NEW_ARRAY(arena, bool, model->inputs.count);
  for (int i = 0; i < request->gradient_inputs.count; i++) {
    if (!mark_named_input(model, request->gradient_inputs.items[i], named, diags)) {
      return false;
    }
  }
  bool all_inputs = !has_parameters && request->gradient_inputs.count == 0;
  for (int i = 0; i < model->inputs.count; i++) {
    Value *input = model->inputs.items[i];
    bool wanted = all_inputs || ((const SourceAttrs *)input->node->attrs)->wants_gradient;
    if (named[i] || (wanted && dtype_is_float(input->type.dtype))) {
      list_push(arena, sources, input);
    }
  }
  return true;
}

GradientFlow *gradient_flow(Arena *arena, const Graph *model, const BackwardRequest *request,
                            int output_count, ValueList *learners, Diags *diags) {
  ValueList sources = {0};
  if (!choose_sources(arena, model, request, &sources, diags)) {
    return NULL;
  }
  const bool *needs = values_needing_gradients(arena, model, sources);
  int *arrivals = NEW_ARRAY(arena, int, model->value_count);
  for (int i = 0; i < output_count; i++) {
    int id = model->outputs.items[i].value->id;
    arrivals[id] += needs[id];
  }

  GradientFlow *flows = NEW_ARRAY(arena, GradientFlow, model->nodes.count);
  for (int n = model->nodes.count - 1; n >= 0; n--) {
    const Node *node = model->nodes.items[n];
    GradientFlow *flow = &flows[n];
    flow->contributions = &arrivals[node_result(node)->id]; // A node's results have adjacent ids.
    flow->operands = NEW_ARRAY(arena, bool, node->input_count);
    for (int i = 0; i < node->results.count; i++) {
      flow->reached |= flow->contributions[i] > 0;
    }
    for (int i = 0; flow->reached && i < node->input_count; i++) {
      if (node->inputs[i] && needs[node->inputs[i]->id]) {
        flow->operands[i] = true;
        arrivals[node->inputs[i]->id]++;
      }
    }
  }
  for (int i = 0; i < sources.count; i++) {
    if (arrivals[sources.items[i]->id] > 0) {
      list_push(arena, learners, sources.items[i]);
    }
  }
  return flows;
}
