// GGUF, llama.cpp's file of metadata and tensors. The folder gguf/ defines these.
#pragma once

#include "formats/tensor_file.h"
#include "support/tree.h"

#define GGUF_MAGIC "GGUF"

typedef struct {
  const char *path;
  Tree *metadata; // Without the tokeniser's keys. A list of more than numbers is null.
  TensorList tensors;
} Gguf;

// The version that follows tells it from text that starts with the same letters.
static inline bool gguf_starts(Bytes bytes) {
  return bytes_start_with(bytes, GGUF_MAGIC) && bytes.size > 4 && bytes.data[4] < '\t';
}

// One file's header. The tensors point into the bytes.
bool gguf_parse(Arena *arena, const char *path, Bytes bytes, Gguf *gguf, Diags *diags,
                const Limits *limits);
// The same, with all the other parts if the file is one part of a split model.
bool gguf_read(Arena *arena, const char *path, Bytes bytes, Gguf *gguf, Diags *diags,
               const Limits *limits);
// For "NAME-00002-of-00003.gguf", the path of the first part. Otherwise the path itself.
const char *gguf_first_part(Arena *arena, const char *path);
// For such a name, those of the parts that exist. Otherwise none.
StringList gguf_parts(Arena *arena, const char *path);

// The model's configuration as transformers would write it. Null after an error.
Tree *gguf_config(Arena *arena, const Gguf *gguf, Diags *diags);
// Adds the file's tensors to the list under their own names, and also under transformers' names
// if its architecture is known.
bool gguf_tensors(Arena *arena, const Gguf *gguf, TensorList *tensors, Diags *diags,
                  const Limits *limits);
