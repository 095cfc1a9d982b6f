// The lists by which a quantization_config names modules. Each library has its own kind of pattern.
#pragma once

#include "support/list.h"
#include "support/map.h"
#include "support/text.h"

typedef enum {
  // A regular expression for the module or one that holds it, or else the end of its name.
  NAMES_OF_TRANSFORMERS,
  // The module's name, or "re:" and a regular expression for its start.
  NAMES_OF_COMPRESSED_TENSORS,
  // A shell pattern for the module or one that holds it.
  NAMES_OF_MODELOPT,
} NameSyntax;

typedef struct NamePattern NamePattern;

// A list can have a name for each of 20,000 experts, so plain names are hashed. Zeroed, it is
// empty.
typedef struct {
  LIST(NamePattern *) all, with_wildcards;
  Map plain;
  bool has_length[256]; // Whether some plain name has it.
  bool has_endings;     // Some plain name may be the end of a module's.
  int expressions;
  bool tells_experts_apart;
  bool starts_anywhere; // A pattern may leave out any of the modules that hold its own.
} NameTable;

// Null, or what is wrong with the pattern.
const char *names_add(Arena *arena, NameTable *table, NameSyntax syntax, const char *pattern,
                      const void *value);
// The value of the closest match, where a plain name is closer than a pattern. Null if none
// matches.
const void *names_find(const NameTable *table, const char *module);
// Adds the patterns that `names_find` has never matched.
void names_unmatched(Arena *arena, const NameTable *table, StringList *patterns);
