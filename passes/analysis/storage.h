// Where each tensor of a graph lives and how many bytes it takes, under `--dtype` and
// `--weight-dtype`. These options change sizes only: the graph keeps its types.
#pragma once

#include "ir/graph.h"

typedef struct {
  const char *glob; // Null for every weight.
  DType dtype;
  int64_t group; // Elements that share one 16-bit scale; 0 for no scales.
} WeightFormat;

// Zeroed, it leaves every tensor at its own type.
typedef struct {
  bool sets_floats;
  DType floats;
  LIST(WeightFormat) weights; // A later one overrides an earlier one.
} Precision;

typedef struct {
  const Graph *graph;
  const Precision *precision;
  // By the id of a value:
  const Value **owners;         // The value whose memory it is a view of, or itself.
  const WeightFormat **formats; // Null unless one applies to it.
} Storage;

Storage storage_of(Arena *arena, const Graph *graph, const Precision *precision);

// Whether the format applies to a value: a floating-point parameter or buffer that its glob names.
bool weight_format_applies(const WeightFormat *format, const Value *value);

DType storage_dtype(const Storage *storage, const Value *value);
Size storage_bytes(Calc *calc, const Storage *storage, const Value *value);
// The bytes of `elements` of the value's elements.
Size storage_part_bytes(Calc *calc, const Storage *storage, const Value *value, Size elements);

// True for an input or an intermediate tensor that has memory of its own. Weights, KV caches and
// what is computed at compile time are not activations.
bool storage_is_activation(const Storage *storage, const Value *value);
