#include "verify/evidence.h"

#include "plan/layout.h"
#include "verify/elements.h"

#include <string.h>

typedef struct {
  const Node *origin;
  int32_t phase, primitive;
} MixingKey;

static MixingKey mixing_key(const Node *node) {
  return (MixingKey){node->origin, (int32_t)node->phase, (int32_t)node->op->primitive};
}

static void note_mixing(Evidence *evidence, const Group *group) {
  for (int i = 0; group->mixes && i < group->nodes.count; i++) {
    const Node *node = group->nodes.items[i];
    if (node->op->primitive >= PRIMITIVE_CONTRACT &&
        evidence_mixing(evidence, node) < group->mixes) {
      MixingKey key = mixing_key(node);
      map_put_bytes(evidence->arena, &evidence->mixing,
                    COPY_ARRAY(evidence->arena, MixingKey, &key, 1), sizeof key, &group->mixes);
    }
  }
}

Mixing evidence_mixing(const Evidence *evidence, const Node *node) {
  MixingKey key = mixing_key(node);
  const Mixing *mixing = map_get_bytes(&evidence->mixing, &key, sizeof key);
  return mixing ? *mixing : MIXES_NOTHING;
}

// The memory that holds a value's place.
static const Buffer *holder(const Placed *place) {
  return place->buffer->twin ? place->buffer->twin : place->buffer;
}

// By step: the values that it completes. That is the last step of a value's group to write its
// buffer, or, if that work was dropped as a repeat, the last of all to write the twin.
static ValueList *completed_values(Arena *arena, const Plan *plan) {
  LIST(int) *writers = arena_alloc(arena, (size_t)plan->buffers.count, sizeof *writers);
  for (int s = 0; s < plan->steps.count; s++) {
    const Step *step = &plan->steps.items[s];
    for (int i = 0; i < step->argument_count; i++) {
      if (step->arguments[i].written) {
        list_push(arena, &writers[step->arguments[i].buffer->id], s);
      }
    }
  }
  ValueList *completed = NEW_ARRAY(arena, ValueList, plan->steps.count);
  for (int g = 0; g < plan->groups.count; g++) {
    const Group *group = plan->groups.items[g];
    for (int n = 0; n < group->nodes.count; n++) {
      Value *value = node_result(group->nodes.items[n]);
      const Placed *place = plan->places[value->id];
      for (int i = place ? writers[holder(place)->id].count : 0; i-- > 0;) {
        int s = writers[holder(place)->id].items[i];
        if (place->buffer->twin || plan->steps.items[s].group == group) {
          list_push(arena, &completed[s], value);
          break;
        }
      }
    }
  }
  return completed;
}

static Tensor gathered(Arena *arena, Type type, const Placed *place, const void *buffer) {
  return tensor_gathered(arena, type,
                         (const char *)buffer + place->offset * (int64_t)dtype_bytes(type.dtype),
                         place->strides);
}

static void take_witness(Evidence *evidence, const Executor *executor, const Value *value,
                         const Group *group) {
  if (evidence->of_value[value->id]) {
    return;
  }
  const Placed *place = evidence->plan->places[value->id];
  Witness *witness = NEW(evidence->arena, Witness);
  *witness = (Witness){.tensor = gathered(evidence->arena, value->type, place,
                                          executor_buffer(executor, holder(place))),
                       .group = group};
  evidence->of_value[value->id] = witness;
  list_push(evidence->arena, &evidence->witnesses, witness);
}

static Tensor kept(Arena *arena, Tensor tensor) {
  return (Tensor){tensor.type, arena_copy(arena, tensor.data, tensor_bytes(tensor), 1)};
}

// Fresh memory is zeros, which would hide code that reads what it has not written.
static void fill_with_nans(const Plan *plan, const Executor *executor) {
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.items[i];
    bool is_result = buffer->kind == BUFFER_TEMPORARY || buffer->kind == BUFFER_OUTPUT;
    if (is_result && buffer->first_step >= plan->prepare.count && buffer->bytes > 0) {
      memset((void *)executor_buffer(executor, buffer), 0xFF, (size_t)buffer->bytes);
    }
  }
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
  fill_with_nans(plan, tested->executor);
  for (int i = 0; i < plan->groups.count; i++) {
    note_mixing(evidence, plan->groups.items[i]);
  }
  const ValueList *completed = completed_values(arena, plan);
  for (int s = 0; s < plan->steps.count; s++) {
    if (!executor_run_steps(tested->executor, s, s + 1, &(Completion){0}, program->diags)) {
      return NULL;
    }
    for (int i = 0; i < completed[s].count; i++) {
      take_witness(evidence, tested->executor, completed[s].items[i], plan->steps.items[s].group);
    }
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
