// Whether steps can go on from where a prompt ends.
#include "passes/transform/generation/generation.h"

#include "ir/ops/sequences.h"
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

static bool check_attention(const Graph *step, Diags *diags) {
  for (int n = 0; n < step->nodes.count; n++) {
    const Node *node = step->nodes.items[n];
    if (has_one_key(node) && !comes_from_cache(node->inputs[1])) {
      diag_hint(diag_error(diags, node->span,
                           "in a step of --generate, '%s' would see only the new token",
                           node->name),
                "pass its keys and values through kv_cache(x, past)");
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
  if (!check_attention(step, diags) || !check_masks(step, diags) ||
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
