// Reads and writes JSON, with integers of up to 128 bits.
#pragma once

#include "support/diag.h"
#include "support/tree.h"

typedef struct {
  const char *subject;    // Completes "… is not valid JSON". Null for "this".
  int max_depth;          // 0 for 2,048.
  bool last_key_wins;     // As in Python. Otherwise a repeated key is an error.
  bool allows_non_finite; // Infinity, -Infinity and NaN, which Python writes.
} JsonRules;

// Null after an error. formats/document.h gives the places of the nodes.
Tree *json_read(Arena *arena, Diags *diags, const Source *source, JsonRules rules);

// If `at` starts with the escape of a UTF-16 unit among the 1,024 from `first` on, that unit, else
// 0.
unsigned json_escaped_surrogate(const char *at, unsigned first);

// By default each child of the root has one line, and the text ends with a line end.
typedef struct {
  BlockStyleRule *block_style; // May be null.
  bool one_line;
  bool for_script; // Safe in a <script>, with integers that JavaScript would round as strings.
} JsonStyle;

// A real that is not finite is written as null.
void json_write(const Tree *tree, JsonStyle style, Text *out);
