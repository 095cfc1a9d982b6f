// Seeds: tests/checkpoints/data/*.gguf
#include "formats/gguf.h"
#include "tests/fuzz/models.h"
#include "tests/fuzz/tensor_files.h"

static bool parse_tensors(Arena *arena, const char *path, Bytes bytes, TensorList *tensors,
                          Diags *diags, const Limits *limits) {
  Gguf gguf;
  Limits low = *limits;
  low.value[LIMIT_GGUF_ENTRIES] = 2000;
  return gguf_parse(arena, path, bytes, &gguf, diags, &low) &&
         gguf_tensors(arena, &gguf, tensors, diags, &low);
}

static Bytes input;

static Graph *load_model(const ModelRequest *request, const Source *source) {
  return gguf_load(request, source->path, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  input = (Bytes){data, size};
  fuzz_model_text(load_model, (const uint8_t *)" ", size % 2);
  return fuzz_tensor_file(parse_tensors, data, size);
}
