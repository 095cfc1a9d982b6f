// The parts of the reader of described graphs. docs/library.md gives the format.
#pragma once

#include "frontend/model.h"
#include "ir/builder.h"
#include "support/map.h"

typedef struct {
  const ModelRequest *request;
  Builder builder;
  LIST(ValueList) results; // By the position of their node in the description.
  Map input_names, tensor_names;
} GraphReader;

// These give false or null after an error, which names `what`.

// Checks that it is a map with no other keys than these, which end with null.
bool described_keys(Builder *b, const Tree *map, const char *what, const char *const *keys);
bool described_kind(Builder *b, const Tree *tree, const char *what, TreeKind kind);
// A string that lives as long as the graph.
const char *described_string(Builder *b, const Tree *tree, const char *what);
bool described_integer(Builder *b, const Tree *tree, const char *what, int64_t *integer);
bool described_number(Builder *b, const Tree *tree, const char *what, Number *number);
// An absent one leaves `flag` as it is.
bool described_flag(Builder *b, const Tree *map, const char *key, bool *flag);
bool described_dtype(Builder *b, const Tree *tree, const char *what, DType *dtype);
// From the keys "dtype" and "shape".
bool described_type(Builder *b, const Tree *map, Type *type);
// The op's attribute struct, from a map by the parameters' names, which may be null.
void *described_attributes(Builder *b, const OpDef *op, const Tree *given);

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
