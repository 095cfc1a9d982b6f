#include "formats/document.h"

#include "formats/document_builder.h"
#include "formats/json.h"
#include "formats/yaml.h"

enum { MAX_DEPTH = 64 };

// YAML 1.2 includes JSON, but libyaml reads YAML 1.1, which does not. So JSON goes to its own
// reader, and any other text is YAML.
Tree *document_read(Arena *arena, Diags *diags, const Source *source) {
  Diags not_json = {.arena = arena};
  Tree *json = json_read(arena, &not_json, source, (JsonRules){.max_depth = MAX_DEPTH});
  return json ? json : yaml_read(arena, diags, source, MAX_DEPTH);
}

Span document_span(const Source *source, const Tree *node) {
  ByteRange range = ((const DocumentNode *)node)->value;
  return (Span){source, range.begin, .end = range.end};
}

Span document_key_span(const Source *source, const Tree *node) {
  ByteRange range = ((const DocumentNode *)node)->key;
  return (Span){source, range.begin, .end = range.end};
}

const char *document_scalar_text(const Source *source, const Tree *node) {
  Span span = document_span(source, node);
  return node->kind == TREE_STRING
             ? node->string
             : string_copy(node->arena, source->text + span.begin, span.end - span.begin);
}
