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
  bool failed;
} Architecture;

// False, with an error, if the table has no entry for the file.
bool architecture_find(Arena *arena, const Gguf *gguf, Diags *diags, Architecture *architecture);
// Null if it has no value. An error also sets `failed`.
const Tree *architecture_evaluate(Architecture *architecture, const Tree *expression);
