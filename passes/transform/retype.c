#include "passes/transform/retype.h"

#include "passes/transform/rewrite.h"

static bool same_storage(Type a, Type b) {
  return a.dtype == b.dtype;
}

// An attribute that names the result's type, as a cast's does, goes on naming it.
static void retype_attributes(Arena *arena, Node *node, DType from, DType to) {
  for (const Param *param = node->op->params; from != to && param && param->name; param++) {
    if (param->kind == PARAM_DTYPE && *(DType *)((char *)node->attrs + param->offset) == from) {
      node->attrs = arena_copy(arena, node->attrs, 1, node->op->attrs_size);
      *(DType *)((char *)node->attrs + param->offset) = to;
    }
  }
}

// `types` are by the id of a value.
static const Graph *with_types(Arena *arena, const Graph *graph, const Type *types, Diags *diags,
                               const Limits *limits) {
  Rewriter rewriter = rewriter_new(arena, graph, diags, limits);
  for (int n = 0; n < graph->nodes.count; n++) {
    const Node *old = graph->nodes.items[n];
    Node *copy = rewriter_copy(&rewriter, old);
    for (int r = 0; r < copy->results.count; r++) {
      copy->results.items[r]->type = types[old->results.items[r]->id];
    }
    retype_attributes(arena, copy, node_result(old)->type.dtype, node_result(copy)->type.dtype);
  }
  return rewriter_finish(&rewriter);
}

const Graph *graph_widen(Arena *arena, const Graph *graph, Diags *diags, const Limits *limits) {
  Arena *scratch = arena_child(arena);
  Type *types = NEW_ARRAY(scratch, Type, graph->value_count);
  bool changes = false;
  for (int n = 0; n < graph->nodes.count; n++) {
    const ValueList *results = &graph->nodes.items[n]->results;
    for (int r = 0; r < results->count; r++) {
      const Value *value = results->items[r];
      types[value->id] =
          (Type){.dtype = dtype_widened(value->type.dtype), .shape = value->type.shape};
      changes |= !same_storage(types[value->id], value->type);
    }
  }
  graph = changes ? with_types(arena, graph, types, diags, limits) : graph;
  arena_free(scratch);
  return graph;
}
