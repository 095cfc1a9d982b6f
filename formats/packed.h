// Quantised safetensors checkpoints hold a weight as several tensors: its elements, often many to a
// word, and scales and the like under names of their own.
#pragma once

#include "formats/tensor_file.h"
#include "support/map.h"

typedef struct {
  const NamedTensor *elements;     // Null if only scales were found.
  LIST(const NamedTensor *) parts; // All its tensors.
} Packed;

// Packed weights, by the names that they would have if they were plain.
Map packed_weights(Arena *arena, const TensorList *tensors);

// The format, without its bytes, in which it holds a matrix of the `wanted` shape. It cannot be
// decoded. With `stacked`, it holds one for each position on its first axis. `declared` is the
// format that the configuration gives the weight, or null. Null if its shape is not that of such a
// matrix.
StorageFormat *packed_format(Arena *arena, const Packed *packed, bool stacked,
                             const StorageFormat *declared, Shape wanted);
