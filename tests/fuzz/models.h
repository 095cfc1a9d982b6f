// What the fuzzers of model text share: load the input, with and without symbols, and use what
// comes of it. Low limits keep the runs short.
#pragma once

#include "frontend/model.h"
#include "ir/op.h"

typedef Graph *LoadText(const ModelRequest *request, const Source *source);

static inline int fuzz_model_text(LoadText *load, const uint8_t *data, size_t size) {
  Arena *arena = arena_new();
  Limits limits = limits_standard();
  limits.value[LIMIT_STEPS] = 100000;
  limits.value[LIMIT_OPS] = 2000;
  limits.value[LIMIT_TERMS] = 100;
  // So that relative imports find only the standard library.
  const Source *source = source_decode(arena, &(Diags){.arena = arena}, "/nonexistent/input",
                                       (Bytes){data, size}, ENCODING_GUESSED);
  ModelRequest request = {.arena = arena, .limits = &limits, .training = size % 2};
  for (int symbolic = 0; symbolic < 2; symbolic++) {
    Diags diags = {.arena = arena};
    request.diags = &diags;
    const Graph *graph = load(&request, source);
    if ((graph != NULL) != (diags.error_count == 0)) {
      __builtin_trap();
    }
    Text text = text_new(arena);
    diags_render(&diags, false, &text);
    if (!graph) {
      break;
    }
    graph_print(graph, &text);
    for (int i = 0; i < graph->nodes.count; i++) {
      node_cost(&(Calc){.arena = arena, .term_limit = 100}, graph->nodes.items[i]);
    }
    for (int i = 0; i < graph->settings.count && request.symbols.count < 2; i++) {
      list_push(arena, &request.symbols, graph->settings.items[i].name);
    }
  }
  arena_free(arena);
  return 0;
}
