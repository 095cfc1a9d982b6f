// What a quantization_config asks for, in terms that all its methods share.
#pragma once

#include "frontend/hugging_face/quantization/names.h"
#include "ir/storage.h"
#include "support/diag.h"
#include "support/tree.h"

// How a matrix is stored. Its rows are a layer's outputs, and its columns the inputs.
typedef struct {
  const char *name;
  NumberKind kind;
  int bits;
  int word_bits; // Each row, and each column of zero points, fills whole words. 0 for bytes.
  // A tile of this size shares a scale, and perhaps a zero point. 0 is a whole axis.
  int64_t tile_rows, tile_columns;
  bool is_flat; // The matrix counts as one row.
  int scale_bits, zero_point_bits;
  int64_t scales_per_f32; // If not 0, so many scales share a scale of their own. -1 for all.
  bool has_group_index;   // An i32 for each column says which tile it belongs to.
} Scheme;

typedef struct {
  Arena *arena;
  Diags *diags;
  const Source *source; // Of the settings. Without text if they were never a document.
  const Tree *root;     // The whole configuration.
  int float_bits;       // Of the model's unquantised weights.

  // A module takes the first of these that applies to it.
  NameTable exceptions;                       // It stays as it is.
  NameTable targets;                          // The values are schemes.
  const Scheme *experts, *linear, *embedding; // Each may be null.

  bool spares_head; // `linear` does not apply to the output layer.
  // Nor to the modules with these endings, which the library spares without listing them. The list
  // may be null, and ends with null.
  const char *const *spared;
  bool takes_transposed; // It also applies to GPT-2's layers, which hold [in, out].
  // No scheme applies outside the numbered layers of the text model, or to a head that is spared.
  bool only_decoder_layers;
  bool scales_cache;
  StringList unread_keys;
} Quantization;

// Fills in the rest from the part of the configuration that is about quantisation.
bool quantization_read(Quantization *quantization, const Tree *config);
