// Whether steps can go on from where a prompt ends.
#include "passes/transform/generation/generation.h"

#include "ir/ops/sequences.h"
#include "ir/ops/windows.h"
#include "ir/sources.h"
#include "support/map.h"

static bool is_plainly(Type step, Type prompt) {
  return step.dtype == prompt.dtype && shape_equal(step.shape, prompt.shape);
}

static bool check_weights(Arena *arena, const Graph *prompt, const Graph *step, Diags *diags) {
  Map known = {0};
  for (int i = 0; i < prompt->weights.count; i++) {
    map_put(arena, &known, prompt->weights.items[i]->node->name, prompt->weights.items[i]);
  }
  for (int i = 0; i < step->weights.count; i++) {
    const Value *value = step->weights.items[i], *first = map_get(&known, value->node->name);
    if (value_weight(value)->role == ROLE_CACHE && value_weight(value)->of_expert) {
      return diag_fail(diags, value->node->span,
                       "an expert sees only some tokens, so --generate cannot fill '%s'",
                       value->node->name);
    }
    if (!first) {
      return diag_fail(diags, value->node->span,
                       "a step of --generate needs '%s', which the prompt lacks",
                       value->node->name);
    }
    if (value_weight(value)->role != value_weight(first)->role ||
        (value_weight(value)->role != ROLE_CACHE && !is_plainly(value->type, first->type))) {
      return diag_fail(diags, value->node->span,
                       "--generate needs '%s' to keep its size, but it is %s for the prompt and %s "
                       "for a step",
                       value->node->name, type_text(arena, first->type),
                       type_text(arena, value->type));
    }
  }
  return true;
}

static bool check_cache(Calc *calc, const Node *prompt, const Node *step, int64_t first,
                        Diags *diags) {
  Arena *arena = calc->arena;
  Type left = memory_for_next_step(calc, prompt), read = step->inputs[1]->type;
  Size positions = size_substitute(calc, shape_dim(read.shape, -2), size_of(first));
  read.shape = shape_with(arena, read.shape, -2, positions);
  Type enough = left;
  enough.shape =
      shape_with(arena, left.shape, -2, size_min(calc, positions, shape_dim(left.shape, -2)));
  return is_plainly(read, enough) ||
         diag_fail(diags, step->span, "the prompt leaves %s in '%s', but the first step reads %s",
                   type_text(arena, left), step->name, type_text(arena, read));
}

static bool has_one_key(const Node *node) {
  return node->op == &op_attention && size_is(shape_dim(node_input_shape(node, 1), -2), 1);
}

static bool comes_from_cache(const Value *value) {
  while (value && value->node->op != &op_kv_cache) {
    value = value->node->input_count > 0 ? value->node->inputs[0] : NULL;
  }
  return value != NULL;
}

static bool is_loop(const Node *node) {
  return node->op == &op_recurrence || node->op == &op_rnn || node->op == &op_gru ||
         node->op == &op_lstm;
}

// The length of the axis along which the op mixes what may be positions, or else 0.
static Size mixed_length(const Node *node) {
  if (node->op == &op_attention) {
    return shape_dim(node_input_shape(node, 1), -2);
  }
  if (node->op == &op_recurrence) {
    return shape_dim(node_input_shape(node, 0), (int)((const RecurrenceAttrs *)node->attrs)->dim);
  }
  if (node->op == op_conv(1) && shape_extent(node_input_shape(node, 1), -1) > 1) {
    return shape_dim(node_input_shape(node, 0), -1);
  }
  return is_loop(node) ? shape_dim(node_input_shape(node, 0), 1) : size_of(0);
}

// `remembers` has, by the id of a node, whether it depends on a cache or a state.
static bool lacks_earlier_positions(const Node *node, const bool *remembers) {
  if (node->op == &op_attention) {
    return !comes_from_cache(node->inputs[1]);
  }
  const RecurrenceAttrs *scan = node->op == &op_recurrence ? node->attrs : NULL;
  bool lacks = !scan || scan->states > 0;
  for (int64_t i = scan ? scan->sequences : 1; lacks && i < node->input_count; i++) {
    lacks = !node->inputs[i] || !remembers[node->inputs[i]->node->id];
  }
  return lacks;
}

// An axis that has one element in a longer prompt too holds no positions.
static bool mixes_other_things(const Graph *prompt, const Node *node) {
  if (size_is(graph_input_named(prompt, TOKENS_INPUT)->type.shape.dims[1], 1)) {
    return false;
  }
  for (int n = 0; n < prompt->nodes.count; n++) {
    const Node *other = prompt->nodes.items[n];
    if (other->op == node->op && string_equal(other->name, node->name)) {
      return size_is(mixed_length(other), 1);
    }
  }
  return false;
}

static bool check_mixing(Arena *arena, const Graph *prompt, const Graph *step, Diags *diags) {
  bool *remembers = NEW_ARRAY(arena, bool, step->nodes.count);
  for (int n = 0; n < step->nodes.count; n++) {
    const Node *node = step->nodes.items[n];
    const Weight *weight = value_weight(node_result(node));
    remembers[n] = weight && (weight->role == ROLE_CACHE || weight->role == ROLE_STATE);
    for (int i = 0; i < node->input_count; i++) {
      remembers[n] = remembers[n] || (node->inputs[i] && remembers[node->inputs[i]->node->id]);
    }
    if (size_is(mixed_length(node), 1) && lacks_earlier_positions(node, remembers) &&
        !mixes_other_things(prompt, node)) {
      diag_hint(diag_error(diags, node->span,
                           "in a step of --generate, '%s' would see only the new token",
                           node->name),
                "%s",
                node->op == &op_attention ? "pass its keys and values through kv_cache(x, past)"
                : is_loop(node)           ? "start a scan from a state(), and keep its last one"
                                : "keep the last inputs in a state(), and put them first");
      return false;
    }
  }
  return true;
}

bool loops_have_fixed_lengths(const Graph *step, Diags *diags) {
  for (int n = 0; n < step->nodes.count; n++) {
    const Node *node = step->nodes.items[n];
    if (is_loop(node) && size_is_symbolic(mixed_length(node))) {
      diag_hint(diag_error(diags, node->span,
                           "--generate cannot run '%s' in one program for all steps, because its "
                           "length changes with 'past'",
                           node->name),
                "scan the new positions alone, from a state()");
      return false;
    }
  }
  return true;
}

// Aligned first, the one query of a step would see the first key alone.
static bool check_masks(const Graph *step, Diags *diags) {
  for (int n = 0; n < step->nodes.count; n++) {
    const Node *node = step->nodes.items[n];
    if (node->op == &op_attention && !has_one_key(node) &&
        ((const AttentionAttrs *)node->attrs)->causal == CAUSAL_UPPER_LEFT &&
        size_is(shape_dim(node_input_shape(node, 0), -2), 1)) {
      diag_hint(diag_error(diags, node->span,
                           "in a step of --generate, '%s' would see only the first token",
                           node->name),
                "causal=\"lower_right\" lets the new positions see the stored ones");
      return false;
    }
  }
  return true;
}

bool steps_continue(Arena *arena, const Graph *prompt, const Graph *step, int64_t first,
                    Diags *diags) {
  MemoryList left = graph_memories(arena, prompt), read = graph_memories(arena, step);
  if (!check_mixing(arena, prompt, step, diags) || !check_masks(step, diags) ||
      !check_weights(arena, prompt, step, diags)) {
    return false;
  }
  if (read.count == 0) {
    diag_hint(diag_error(diags, NOWHERE,
                         "'%s' keeps nothing from one step to the next, so it cannot generate",
                         step->name),
              "kv_cache, or state and keep, carry what the next token needs");
    return false;
  }
  for (int i = 0; i < read.count; i++) {
    const Node *node = read.items[i].node;
    if (node->op == &op_kv_cache &&
        !check_cache(&(Calc){.arena = arena},
                     left.items[memory_index(left, read.items[i].name)].node, node, first, diags)) {
      return false;
    }
  }
  return true;
}
