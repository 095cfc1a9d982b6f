// Tensors on disk: .npy, .npz and safetensors.
#pragma once

#include "ir/tensor.h"
#include "support/file.h"

typedef struct {
  const char *name;
  Tensor tensor;
} NamedTensor;

typedef LIST(NamedTensor) TensorList;

// Tensors may point into the bytes, or into a file that stays mapped while the arena lives.
bool npy_read(Arena *arena, const char *path, Tensor *tensor, Diags *diags, const Limits *limits);
bool npy_parse(Arena *arena, const char *path, Bytes bytes, Tensor *tensor, Diags *diags,
               const Limits *limits);
bool npz_parse(Arena *arena, const char *path, Bytes bytes, TensorList *tensors, Diags *diags,
               const Limits *limits);
bool safetensors_parse(Arena *arena, const char *path, Bytes bytes, TensorList *tensors,
                       Diags *diags, const Limits *limits);

typedef struct {
  const char *path;
  bool is_index; // Of shards.
} CheckpointFile;

// The file that a checkpoint's path stands for, which may be that of a folder or of any shard.
CheckpointFile checkpoint_file(Arena *arena, const char *path);
// Reads .npz, safetensors, or the index of sharded safetensors.
bool checkpoint_read(Arena *arena, const char *path, TensorList *tensors, Diags *diags,
                     const Limits *limits);

bool npy_write(Arena *arena, const char *path, Tensor tensor, Diags *diags);
bool safetensors_write(Arena *arena, const char *path, const TensorList *tensors, Diags *diags);
