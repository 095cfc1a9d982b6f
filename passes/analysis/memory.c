// An activation is alive from the op that makes it to the last op that reads it or a view of it.
// Inputs are there from the start, and outputs stay to the end.
#include "passes/analysis/memory.h"

#include "ir/sources.h"
#include "support/map.h"

typedef struct {
  Value *value;
  int first, last; // The ids of the nodes between which it is alive.
} Life;

typedef struct {
  LIST(Life) all;
  LIST(int) ops; // The ids of the nodes that are not sources.
} Lives;

// A view has the life of its owner.
static Lives find_lives(Arena *arena, const Storage *storage) {
  const Graph *graph = storage->graph;
  Lives lives = {0};
  int *life_of = NEW_ARRAY(arena, int, graph->value_count); // Counted from 1.
  for (int id = 0; id < graph->nodes.count; id++) {
    const Node *node = graph->nodes.items[id];
    if (!node_is_source(node)) {
      list_push(arena, &lives.ops, id);
    }
    for (int i = 0; i < node->input_count; i++) {
      int life = node->inputs[i] ? life_of[node->inputs[i]->id] : 0;
      if (life) {
        lives.all.items[life - 1].last = id;
      }
    }
    for (int i = 0; i < node->results.count; i++) {
      Value *value = node->results.items[i];
      life_of[value->id] = life_of[storage->owners[value->id]->id];
      if (storage_is_activation(storage, value)) {
        list_push(arena, &lives.all, (Life){value, node->op == &op_input ? 0 : id, id});
        life_of[value->id] = lives.all.count;
      }
    }
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    int life = life_of[graph->outputs.items[i].value->id];
    if (life) {
      lives.all.items[life - 1].last = graph->nodes.count - 1;
    }
  }
  return lives;
}

// Which op needs most can depend on the symbols. These are the sizes that no other always exceeds.
typedef struct {
  LIST(Size) sizes;
  Map seen;
} Contenders;

static void contend(Calc *calc, Contenders *contenders, Size size) {
  if (size_is_symbolic(size)) {
    const char *formula = size_text(calc->arena, size);
    if (map_get(&contenders->seen, formula)) {
      return;
    }
    map_put(calc->arena, &contenders->seen, formula, formula);
  }
  // A contender too many only lengthens the formula, so a size meets just the latest ones.
  enum { RIVALS = 64 };
  int first = contenders->sizes.count > RIVALS ? contenders->sizes.count - RIVALS : 0;
  for (int i = first; i < contenders->sizes.count; i++) {
    if (size_always_at_most(calc, size, contenders->sizes.items[i])) {
      return;
    }
  }
  int kept = first;
  for (int i = first; i < contenders->sizes.count; i++) {
    Size other = contenders->sizes.items[i];
    if (!size_always_at_most(calc, other, size)) {
      contenders->sizes.items[kept++] = other;
    }
  }
  contenders->sizes.count = kept;
  list_push(calc->arena, &contenders->sizes, size);
}

// In halves, so that the formula does not nest deeply.
static Size largest(Calc *calc, const Size *sizes, int count) {
  int half = count / 2;
  return count == 1 ? sizes[0]
                    : size_max(calc, largest(calc, sizes, half),
                               largest(calc, sizes + half, count - half));
}

// Gives the id of the first op at the peak.
static int find_peak(Calc *calc, const Lives *lives, MemoryProfile *profile) {
  Contenders contenders = {0};
  contend(calc, &contenders, profile->live[0]);
  int at = lives->ops.count > 0 ? lives->ops.items[0] : 0;
  for (int i = 0; i < lives->ops.count; i++) {
    Size live = profile->live[lives->ops.items[i]];
    if (size_overflowed(live)) {
      profile->peak = live;
      return at;
    }
    at = live.value > profile->live[at].value ? lives->ops.items[i] : at;
    contend(calc, &contenders, live);
  }
  profile->peak = largest(calc, contenders.sizes.items, contenders.sizes.count);
  return at;
}

MemoryProfile memory_profile(Calc *calc, const Storage *storage) {
  const Graph *graph = storage->graph;
  Lives lives = find_lives(calc->arena, storage);

  // `live` first holds the change at each node, and then the running sum.
  Size *live = NEW_ARRAY(calc->arena, Size, graph->nodes.count + 1);
  int first_op = lives.ops.count > 0 ? lives.ops.items[0] : 0;
  for (int i = 0; i < lives.all.count; i++) {
    Life *life = &lives.all.items[i];
    life->last = life->last < first_op ? first_op : life->last; // Even an unused input arrives.
    Size bytes = storage_bytes(calc, storage, life->value);
    live[life->first] = size_add(calc, live[life->first], bytes);
    live[life->last + 1] = size_sub(calc, live[life->last + 1], bytes);
  }
  for (int id = 1; id < graph->nodes.count; id++) {
    live[id] = size_is(live[id], 0) ? live[id - 1] : size_add(calc, live[id - 1], live[id]);
  }

  MemoryProfile profile = {.live = live};
  int at = find_peak(calc, &lives, &profile);
  profile.peak_node = lives.ops.count > 0 ? graph->nodes.items[at] : NULL;
  for (int i = 0; i < lives.all.count; i++) {
    if (lives.all.items[i].first <= at && at <= lives.all.items[i].last) {
      list_push(calc->arena, &profile.peak_tensors, lives.all.items[i].value);
    }
  }
  return profile;
}

// The activations of the forward pass and the loss that a gradient reads.
static Size saved_activations(Calc *calc, const Storage *step) {
  const Graph *graph = step->graph;
  bool *saved = NEW_ARRAY(calc->arena, bool, graph->value_count);
  Size bytes = size_of(0);
  for (int id = 0; id < graph->nodes.count; id++) {
    const Node *node = graph->nodes.items[id];
    bool is_gradient = node->phase == PHASE_BACKWARD || node->phase == PHASE_LOSS_BACKWARD;
    for (int i = 0; is_gradient && i < node->input_count; i++) {
      const Value *owner = node->inputs[i] ? step->owners[node->inputs[i]->id] : NULL;
      if (owner && owner->node->phase <= PHASE_LOSS && !saved[owner->id] &&
          storage_is_activation(step, owner)) {
        saved[owner->id] = true;
        bytes = size_add(calc, bytes, storage_bytes(calc, step, owner));
      }
    }
  }
  return bytes;
}

TrainingMemory memory_of_training(Calc *calc, const Storage *model, const Backward *backward,
                                  const Storage *step) {
  TrainingMemory memory = {.saved_activations = saved_activations(calc, step)};
  // A gradient is never quantised, whatever its weight is.
  Precision floats = {.sets_floats = model->precision->sets_floats,
                      .floats = model->precision->floats};
  Storage gradients = storage_of(calc->arena, model->graph, &floats);
  for (int i = 0; i < backward->learners.count; i++) {
    Size bytes = storage_bytes(calc, &gradients, backward->learners.items[i]);
    memory.gradients = size_add(calc, memory.gradients, bytes);
  }
  for (int i = 0; i < backward->optimizer_state.count; i++) {
    Size bytes = storage_bytes(calc, step, backward->optimizer_state.items[i]);
    memory.optimizer = size_add(calc, memory.optimizer, bytes);
  }
  return memory;
}
