// Recognises the nodes that a standard layer would have made, weights and all.
#include "frontend/net/export/writer.h"

#include <string.h>

typedef enum { SIZES_NONE, SIZES_ROWS, SIZES_TABLE, SIZES_FILTERS } Sizes;

static const struct {
  const char *prefix; // Of the op's name.
  Sizes sizes;
  bool bias_is_optional;
} layers[] = {
    {"linear", SIZES_ROWS, true},      {"embedding", SIZES_TABLE, false},
    {"conv", SIZES_FILTERS, true},     {"batch_norm", SIZES_NONE, false},
    {"layer_norm", SIZES_NONE, true},  {"rms_norm", SIZES_NONE, false},
    {"group_norm", SIZES_NONE, false},
};

// A layer's weights are named as the op's operands are, after the row.
static bool is_of_layer(const Node *node, const Weight *weight, const char *leaf) {
  size_t length = strlen(node->name);
  WeightRole role = string_starts_with(leaf, "running_") ? ROLE_BUFFER : ROLE_PARAMETER;
  return weight && weight->role == role && strncmp(weight->name, node->name, length) == 0 &&
         weight->name[length] == '.' && string_equal(weight->name + length + 1, leaf);
}

static StringList sizes_of(Arena *arena, const Node *node, Sizes kind) {
  Shape weight = node_input_shape(node, 1);
  StringList sizes = {0};
  if (kind == SIZES_ROWS || kind == SIZES_TABLE) {
    list_push(arena, &sizes, wide_text(arena, weight.dims[0].value));
  }
  if (kind == SIZES_TABLE) {
    list_push(arena, &sizes, wide_text(arena, weight.dims[1].value));
  }
  if (kind == SIZES_FILTERS) {
    list_push(arena, &sizes, wide_text(arena, node_shape(node).dims[1].value));
    list_push(arena, &sizes, spell_extents(arena, shape_range(weight, 2, weight.rank)));
  }
  return sizes;
}

Layer layer_for(Arena *arena, const Node *node, const Weight *const *owned) {
  int kind = 0;
  while (kind < COUNT_OF(layers) && !string_starts_with(node->op->name, layers[kind].prefix)) {
    kind++;
  }
  Layer layer = {.found = node->op->exposure == EXPOSE_LAYER && kind < COUNT_OF(layers)};
  for (int i = 1; layer.found && i < node->input_count; i++) {
    const char *leaf = node->op->params[i].name;
    bool is_bias = string_equal(leaf, "bias");
    if (!node->inputs[i]) {
      layer.found = layer.lacks_bias = is_bias && layers[kind].bias_is_optional;
      continue;
    }
    layer.found =
        is_of_layer(node, owned[i], leaf) && shape_element_count(node_input_shape(node, i)) > 0 &&
        (!is_bias || layers[kind].sizes == SIZES_NONE || node_input_shape(node, i).rank == 1);
  }
  if (layer.found) {
    layer.sizes = sizes_of(arena, node, layers[kind].sizes);
  }
  return layer;
}
