// Imports the input as a model, counts it, and loads the weights that it holds.
// Seeds: /usr/share/libonnx-testdata/data/node/*/model.onnx build/onnx-seeds/*.onnx
#include "frontend/model.h"
#include "frontend/onnx/file/proto.h"
#include "frontend/onnx/file/stored.h"
#include "ir/sources.h"
#include "support/map.h"
#include "tests/fuzz/protobuf.h"

typedef struct {
  Arena *arena;
  const OnnxGraph *graph;
  Bytes bytes;
} Fuzz;

// An input that decides a shape takes small numbers from the end of the file.
static bool input_values(void *context, const char *name, Tensor *tensor) {
  enum { MOST = 16 };
  const Fuzz *fuzz = context;
  for (int i = 0; i < fuzz->graph->inputs.count; i++) {
    const OnnxValueInfo *info = &fuzz->graph->inputs.items[i];
    int64_t count = info->dims.count == 1 ? info->dims.items[0].value : 1;
    if (string_equal(info->name, name) && count >= 0 && count <= MOST) {
      int8_t *values = NEW_ARRAY(fuzz->arena, int8_t, count);
      for (int64_t k = 0; k < count; k++) {
        size_t at = fuzz->bytes.size - 1 - (size_t)(i + k) % fuzz->bytes.size;
        values[k] = (int8_t)(fuzz->bytes.data[at] % 7 - 2);
      }
      *tensor = (Tensor){{DTYPE_I8, shape_from_ints(fuzz->arena, INTS(count))}, values};
      return true;
    }
  }
  return false;
}

static void set_dimensions(ModelRequest *request, const OnnxGraph *graph, bool symbolic) {
  for (int i = 0; i < graph->inputs.count; i++) {
    for (int axis = 0; axis < graph->inputs.items[i].dims.count; axis++) {
      const char *name = graph->inputs.items[i].dims.items[axis].name;
      if (name && symbolic) {
        list_push(request->arena, &request->symbols, name);
      } else if (name) {
        list_push(request->arena, &request->defines, (Define){name, "3"});
      }
    }
  }
}

static void use_graph(Arena *arena, const Graph *graph) {
  Calc calc = {.arena = arena};
  for (int i = 0; i < graph->nodes.count; i++) {
    node_cost(&calc, graph->nodes.items[i]);
  }
  for (int i = 0; i < graph->weights.count; i++) {
    const StoredTensor *stored = value_weight(graph->weights.items[i])->stored;
    Tensor tensor;
    if (!stored->proto->is_external &&
        stored_load(stored, arena, &(Diags){.arena = arena}, &tensor)) {
      hash_bytes(tensor.data, stored->size);
    }
  }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  return mutate_protobuf(data, size, max_size, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Arena *arena = arena_new();
  Diags diags = {.arena = arena};
  Limits limits = limits_standard();
  limits.value[LIMIT_STEPS] = 1 << 20;
  limits.value[LIMIT_OPS] = 1 << 13;
  limits.value[LIMIT_MEMORY] = 1 << 26;
  Fuzz fuzz = {.arena = arena, .bytes = {data, size}};
  ModelRequest request = {.arena = arena,
                          .diags = &diags,
                          .limits = &limits,
                          .allow_unknown = size % 2,
                          .input_values = input_values,
                          .input_context = &fuzz};
  const OnnxModel *model =
      onnx_parse(arena, fuzz.bytes, NOWHERE, &(Diags){.arena = arena}, &limits);
  if (model) {
    fuzz.graph = model->graph;
    set_dimensions(&request, model->graph, size % 4 < 2);
  }
  // A folder that does not exist has no external data to read.
  const Graph *graph = onnx_load(&request, "no-such-folder/model.onnx", fuzz.bytes);
  if ((graph != NULL) != (diags.error_count == 0)) {
    __builtin_trap();
  }
  if (graph) {
    use_graph(arena, graph);
  }
  Text messages = text_new(arena);
  diags_render(&diags, false, &messages);
  arena_free(arena);
  return 0;
}
