// A file's entry in stdlib/gguf.yaml, which also describes the entries and their expressions.
#pragma once

#include "formats/gguf.h"

#include "support/map.h"

typedef struct {
  Arena *arena;
  Diags *diags;
  const Gguf *gguf;
  Span place;
  const char *name;
  LIST(const Tree *) entries; // Its own, and then those that it is like.
  Map keys, tensors;          // The file's, by name. The keys lack the architecture's name.
  Map keys_read;
  int layer; // That which an expression is evaluated for, or -1.
  bool failed;
} Architecture;

// False, with an error, if the table has no entry for the file.
bool architecture_find(Arena *arena, const Gguf *gguf, Diags *diags, Architecture *architecture);
// The pattern with the layer in place of N and the expert in place of E, where these are not null,
// and then the ending.
const char *numbered_name(Arena *arena, const char *pattern, const char *layer, const char *expert,
                          const char *ending);
// Null if it has no value. An error also sets `failed`.
const Tree *architecture_evaluate(Architecture *architecture, const Tree *expression);
