// What the fuzzers of tensor files share: parse the input, then read every byte that came of it.
#pragma once

#include "formats/tensor_file.h"
#include "support/map.h"

typedef bool ParseTensors(Arena *arena, const char *path, Bytes bytes, TensorList *tensors,
                          Diags *diags, const Limits *limits);

static inline int fuzz_tensor_file(ParseTensors *parse, const uint8_t *data, size_t size) {
  Arena *arena = arena_new();
  Diags diags = {.arena = arena};
  Limits limits = limits_standard();
  limits.value[LIMIT_MEMORY] = 1 << 26;
  TensorList tensors = {0};
  bool parsed = parse(arena, "input", (Bytes){data, size}, &tensors, &diags, &limits);
  if (parsed != (diags.error_count == 0)) {
    __builtin_trap();
  }
  for (int i = 0; parsed && i < tensors.count; i++) {
    Tensor tensor;
    if (named_tensor_load(&tensors.items[i], arena, &diags, &tensor)) {
      tensor = tensor_convert(arena, tensor, DTYPE_F32);
      hash_bytes(tensor.data, tensor_bytes(tensor));
    }
  }
  Text messages = text_new(arena);
  diags_render(&diags, false, &messages);
  arena_free(arena);
  return 0;
}
