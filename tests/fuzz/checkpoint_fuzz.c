// Seeds: tests/fuzz/seeds/checkpoint*.json
//
// Pairs a configuration with a checkpoint. Few mutations of a safetensors file pass its reader, so
// the input is a configuration whose key "tensors" lists headers: {"a.weight": ["f16", 4, 8], …}.
#include "formats/json.h"
#include "formats/matching.h"
#include "ir/sources.h"
#include "support/map.h"
#include "tests/fuzz/models.h"

enum { MOST_AXES = 4, MOST_ELEMENTS = 4096 };

static void add_tensor(Arena *arena, const Tree *header, TensorList *tensors) {
  const Tree *type = tree_first(header);
  Size *dims = NEW_ARRAY(arena, Size, MOST_AXES);
  Tensor tensor = {.type.shape = {0, dims}};
  if (!type || type->kind != TREE_STRING || !dtype_parse(type->string, &tensor.type.dtype) ||
      dtype_bits(tensor.type.dtype) < 8 || header->count > 1 + MOST_AXES) {
    return;
  }
  for (const Tree *size = type->next; size; size = size->next) {
    bool fits = size->kind == TREE_INTEGER && size->integer >= 0 && size->integer <= MOST_ELEMENTS;
    dims[tensor.type.shape.rank++] = size_of(fits ? size->integer : 1);
  }
  if (shape_element_count(tensor.type.shape) <= MOST_ELEMENTS) {
    tensor.data = arena_alloc(arena, tensor_bytes(tensor), 1);
    list_push(arena, tensors,
              (NamedTensor){.name = header->key, .tensor = tensor, .file = "input"});
  }
}

static Graph *load_model(const ModelRequest *request, const Source *source) {
  Arena *arena = request->arena;
  const Tree *root = json_read(arena, request->diags, source, (JsonRules){0});
  Graph *graph = root ? hugging_face_build(request, root, source) : NULL;
  TensorList tensors = {0};
  for (const Tree *header = tree_first(tree_get_kind(root, "tensors", TREE_MAP)); header;
       header = header->next) {
    add_tensor(arena, header, &tensors);
  }
  Map matched = {0};
  if (!graph || !checkpoint_match(arena, graph, &tensors, NOWHERE, &matched, request->diags)) {
    return NULL;
  }
  for (int i = 0; i < graph->weights.count; i++) {
    const NamedTensor *named = map_get(&matched, value_weight(graph->weights.items[i])->name);
    Tensor tensor;
    if (named && named_tensor_load(named, arena, &(Diags){.arena = arena}, &tensor)) {
      hash_bytes(tensor.data, tensor_bytes(tensor));
    }
  }
  return graph;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz_model_text(load_model, data, size);
}
