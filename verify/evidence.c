#include "verify/evidence.h"

#include "plan/layout.h"
#include "verify/elements.h"

typedef struct {
  const Node *origin;
  int32_t phase, primitive;
} MixingKey;

static MixingKey mixing_key(const Node *node) {
  return (MixingKey){node->origin, (int32_t)node->phase, (int32_t)node->op->primitive};
}

static void note_mixing(Evidence *evidence, const Step *step) {
  for (int i = 0; step->kernel->mixes && i < step->group->nodes.count; i++) {
    const Node *node = step->group->nodes.items[i];
    if (node->op->primitive >= PRIMITIVE_CONTRACT &&
        evidence_mixing(evidence, node) < step->kernel->mixes) {
      MixingKey key = mixing_key(node);
      map_put_bytes(evidence->arena, &evidence->mixing,
                    COPY_ARRAY(evidence->arena, MixingKey, &key, 1), sizeof key,
                    &step->kernel->mixes);
    }
  }
}

Mixing evidence_mixing(const Evidence *evidence, const Node *node) {
  MixingKey key = mixing_key(node);
  const Mixing *mixing = map_get_bytes(&evidence->mixing, &key, sizeof key);
  return mixing ? *mixing : MIXES_NOTHING;
}

static bool writes(const Step *step, const Buffer *buffer) {
  for (int i = 0; i < step->argument_count; i++) {
    if (step->arguments[i].written && step->arguments[i].buffer == buffer) {
      return true;
    }
  }
  return false;
}

// Whether it is the last step of its group to write the buffer.
static bool completes(const StepList *steps, int s, const Buffer *buffer) {
  for (int later = s + 1;
       later < steps->count && steps->items[later].group == steps->items[s].group; later++) {
    if (writes(&steps->items[later], buffer)) {
      return false;
    }
  }
  return writes(&steps->items[s], buffer);
}

static Tensor gathered(Arena *arena, Type type, const Placed *place, const void *buffer) {
  return tensor_gathered(arena, type,
                         (const char *)buffer + place->offset * (int64_t)dtype_bytes(type.dtype),
                         place->strides);
}

static void take_witnesses(Evidence *evidence, const Executor *executor, int s) {
  const Plan *plan = evidence->plan;
  const Group *group = plan->steps.items[s].group;
  for (int i = 0; i < group->nodes.count; i++) {
    const Value *value = node_result(group->nodes.items[i]);
    const Placed *place = plan->places[value->id];
    if (place && !evidence->of_value[value->id] && completes(&plan->steps, s, place->buffer)) {
      Witness *witness = NEW(evidence->arena, Witness);
      *witness = (Witness){.tensor = gathered(evidence->arena, value->type, place,
                                              executor_buffer(executor, place->buffer)),
                           .group = group};
      evidence->of_value[value->id] = witness;
      list_push(evidence->arena, &evidence->witnesses, witness);
    }
  }
}

static Tensor kept(Arena *arena, Tensor tensor) {
  return (Tensor){tensor.type, arena_copy(arena, tensor.data, tensor_bytes(tensor), 1)};
}

Evidence *evidence_gather(const Program *program, const Instance *tested) {
  const Plan *plan = tested->plan;
  const Graph *graph = plan->graph;
  Arena *arena = arena_child(tested->arena);
  Evidence *evidence = NEW(arena, Evidence);
  *evidence = (Evidence){.arena = arena,
                         .program = program,
                         .plan = plan,
                         .of_value = NEW_ARRAY(arena, Witness *, graph->value_count),
                         .outputs = NEW_ARRAY(arena, Tensor, graph->outputs.count),
                         .assigned = NEW_ARRAY(arena, Tensor, graph->assignments.count)};
  for (int s = 0; s < plan->prepare.count; s++) {
    note_mixing(evidence, &plan->prepare.items[s]);
  }
  for (int s = 0; s < plan->steps.count; s++) {
    if (!executor_run_steps(tested->executor, s, s + 1, &(Completion){0}, program->diags)) {
      return NULL;
    }
    note_mixing(evidence, &plan->steps.items[s]);
    take_witnesses(evidence, tested->executor, s);
  }
  const Tensor *outputs = instance_outputs(tested);
  for (int i = 0; i < graph->outputs.count; i++) {
    evidence->outputs[i] = kept(arena, outputs[i]);
  }
  for (int i = 0; i < graph->assignments.count; i++) {
    Tensor weight =
        executor_weight(tested->executor, graph->assignments.items[i].weight, program->diags);
    if (!weight.data) {
      return NULL;
    }
    evidence->assigned[i] = kept(arena, weight);
  }
  return evidence;
}

// Follows the passes that came after decomposing.
static const Value *counterpart_in(const Graph *graph, const Value *value, Cut *cut) {
  const Lineage *lineage = &graph->lineage;
  if (lineage->first_parts) {
    return graph->nodes.items[value->node->id]->results.items[value->index];
  }
  value = counterpart_in(lineage->from, value, cut);
  if (value && lineage->cuts) {
    *cut = lineage->cuts[value->id];
  }
  return value ? lineage->replacements[value->id] : NULL;
}

// Simplifying may have moved a reshape or a permutation to after the stored tensor.
static Witness *witness_behind(const Evidence *evidence, const Value *value, Arena *arena,
                               Tensor *elements) {
  const Node *node = value->node;
  Witness *witness = evidence->of_value[value->id];
  if (witness) {
    *elements = witness->tensor;
    return witness;
  }
  bool is_view = node->op->primitive == PRIMITIVE_VIEW && !((const ViewAttrs *)node->attrs)->padded;
  if (is_view || node->op->primitive == PRIMITIVE_RESHAPE) {
    witness = witness_behind(evidence, node->inputs[0], arena, elements);
  }
  if (witness && is_view) {
    Placed whole = layout_dense(elements->type, order_row_major(elements->type.shape.rank));
    Placed view = layout_view(&whole, node->attrs, value->type.shape);
    *elements = gathered(arena, value->type, &view, elements->data);
  }
  elements->type = value->type;
  return witness;
}

Witness *evidence_for(const Evidence *evidence, const Value *value, Arena *arena, Tensor *elements,
                      Cut *cut) {
  *cut = (Cut){0};
  const Value *counterpart = counterpart_in(evidence->plan->graph, value, cut);
  return counterpart ? witness_behind(evidence, counterpart, arena, elements) : NULL;
}
