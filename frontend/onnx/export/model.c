// Writes each node by its rule, and puts the file together. The weights stay pieces of their own,
// so that they are never copied into a message.
#include "frontend/onnx/export/export.h"
#include "frontend/onnx/export/writer.h"
#include "frontend/onnx/file/schema.h"
#include "frontend/onnx/file/wire.h"
#include "frontend/onnx/names.h"
#include "ir/sources.h"
#include "support/units.h"

#include <string.h>

// The first opset with Gelu, and the version of the format that goes with it.
enum { OPSET = 20, IR_VERSION = 9 };
// Lets a runtime map each external tensor by itself.
enum { DATA_ALIGNMENT = 4096 };

bool onnx_writes_whole(const Node *node, void *unused) {
  (void)unused;
  return layer_rule(node) != NULL;
}

// "layer1.0.conv1" becomes "/layer1/0/conv1/", as exporters write modules.
static const char *module_path(Arena *arena, const char *name) {
  char *path = string_format(arena, "/%s/", name);
  for (char *c = path; *c; c++) {
    if (*c == '.') {
      *c = '/';
    }
  }
  return path;
}

static void write_nodes(Writer *w, const Graph *graph) {
  for (int id = 0; id < graph->nodes.count; id++) {
    const Node *node = graph->nodes.items[id];
    if (node_is_source(node)) {
      continue;
    }
    const Value *result = node_result(node);
    WriteRule *rule = layer_rule(node);
    w->path = module_path(w->arena, node->name);
    if (!rule && shape_element_count(result->type.shape) == 0) {
      w->names[result->id] =
          write_full(w, result->type.dtype, extents_of(w, result->type.shape), 0);
    } else {
      w->names[result->id] = rule ? rule(w, node) : write_primitive(w, node);
    }
  }
}

static void put_value_info(Writer *w, Text *graph, uint32_t field, Name name, const Value *value) {
  Text shape = text_new(w->arena);
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    Text dim = text_new(w->arena);
    wire_put_integer(&dim, DIM_VALUE, shape_extent(value->type.shape, axis));
    wire_put_message(&shape, SHAPE_DIM, &dim);
  }
  Text tensor = text_new(w->arena);
  wire_put_integer(&tensor, TENSOR_TYPE_ELEMENT, onnx_dtype_code(value->type.dtype));
  wire_put_message(&tensor, TENSOR_TYPE_SHAPE, &shape);
  Text type = text_new(w->arena);
  wire_put_message(&type, TYPE_TENSOR, &tensor);
  Text info = text_new(w->arena);
  wire_put_string(&info, VALUE_INFO_NAME, name);
  wire_put_message(&info, VALUE_INFO_TYPE, &type);
  wire_put_message(graph, field, &info);
}

// All of the graph but its weights.
static Text write_graph(Writer *w, const Graph *graph) {
  Text interface = text_new(w->arena);
  wire_put_string(&interface, GRAPH_NAME, *graph->name ? graph->name : "model");
  for (int i = 0; i < graph->inputs.count; i++) {
    const Value *input = graph->inputs.items[i];
    w->names[input->id] = unique_name(w->arena, &w->taken, input->node->name);
    put_value_info(w, &interface, GRAPH_INPUT, w->names[input->id], input);
  }
  Name *outputs = NEW_ARRAY(w->arena, Name, graph->outputs.count);
  for (int i = 0; i < graph->outputs.count; i++) {
    outputs[i] = unique_name(w->arena, &w->taken, graph->outputs.items[i].name);
    put_value_info(w, &interface, GRAPH_OUTPUT, outputs[i], graph->outputs.items[i].value);
  }
  write_nodes(w, graph);
  w->path = "/";
  for (int i = 0; i < graph->outputs.count; i++) {
    Name value = name_of(w, graph->outputs.items[i].value);
    write_node(w, "Identity", NULL, &value, 1, &outputs[i], 1);
  }
  text_add_bytes(&w->nodes, interface.bytes, interface.length);
  return w->nodes;
}

static Wide weight_bytes(const Value *weight) {
  Wide bytes = dtype_bytes(weight->type.dtype);
  for (int axis = 0; axis < weight->type.shape.rank; axis++) {
    bytes = wide_mul(bytes, shape_extent(weight->type.shape, axis));
  }
  return bytes;
}

static size_t total_size(const Parts *parts) {
  size_t size = 0;
  for (int i = 0; i < parts->count; i++) {
    size += parts->items[i].size;
  }
  return size;
}

static void put_entry(Text *tensor, const char *key, const char *value) {
  Text entry = text_new(tensor->arena);
  wire_put_string(&entry, ENTRY_KEY, key);
  wire_put_string(&entry, ENTRY_VALUE, value);
  wire_put_message(tensor, TENSOR_EXTERNAL_DATA, &entry);
}

typedef struct {
  Parts graph, data;
  const char *data_name; // Null if the weights stay in the model.
  size_t data_size;
} Initializers;

static void add_initializer(Writer *w, const Value *weight, Bytes bytes,
                            Initializers *initializers) {
  static const uint8_t zeros[DATA_ALIGNMENT] = {0};
  Arena *arena = w->arena;
  Text tensor = text_new(arena);
  put_tensor_header(&tensor, w->names[weight->id], weight->type.dtype,
                    extents_of(w, weight->type.shape));
  if (initializers->data_name && bytes.size > 0) {
    size_t gap = -initializers->data_size % DATA_ALIGNMENT;
    put_entry(&tensor, "location", initializers->data_name);
    put_entry(&tensor, "offset", wide_text(arena, initializers->data_size + gap));
    put_entry(&tensor, "length", wide_text(arena, bytes.size));
    wire_put_integer(&tensor, TENSOR_DATA_LOCATION, 1);
    list_push(arena, &initializers->data, (Bytes){zeros, gap});
    list_push(arena, &initializers->data, bytes);
    initializers->data_size += gap + bytes.size;
    bytes.size = 0;
  } else {
    wire_put_header(&tensor, TENSOR_RAW_DATA, bytes.size);
  }
  Text field = text_new(arena);
  wire_put_header(&field, GRAPH_INITIALIZER, tensor.length + bytes.size);
  text_add_bytes(&field, tensor.bytes, tensor.length);
  list_push(arena, &initializers->graph, text_bytes(&field));
  list_push(arena, &initializers->graph, bytes);
}

static bool store_weights(Writer *w, const ExportRequest *request, Initializers *initializers) {
  // More than the fields around a weight take, its name aside.
  enum { ROOM_PER_WEIGHT = 512 };
  Wide bytes = total_size(&initializers->graph);
  for (int i = 0; i < w->stored.count; i++) {
    const Value *weight = w->stored.items[i];
    bytes = wide_add(
        bytes, wide_add(weight_bytes(weight), ROOM_PER_WEIGHT + strlen(w->names[weight->id])));
  }
  if (!limit_check(request->limits, LIMIT_MEMORY, bytes, request->diags, NOWHERE)) {
    return false;
  }
  if (bytes >= limit_value(request->limits, LIMIT_ONNX_BYTES)) {
    if (!request->data_name) {
      diag_hint(diag_error(request->diags, NOWHERE,
                           "the model takes %s, which is too much for one ONNX file",
                           bytes_text(w->arena, bytes)),
                "with -o model.onnx, the weights go to model.onnx.data");
      return false;
    }
    initializers->data_name = request->data_name;
  }
  for (int i = 0; i < w->stored.count; i++) {
    const Value *weight = w->stored.items[i];
    size_t size = (size_t)weight_bytes(weight);
    void *data = arena_alloc(w->arena, size, 1);
    if (!request->fill(request->context, weight, data)) {
      return false;
    }
    add_initializer(w, weight, (Bytes){data, size}, initializers);
  }
  return true;
}

bool onnx_export(const ExportRequest *request, const Graph *graph, Exported *exported) {
  Arena *arena = request->arena;
  Writer w = {.arena = arena,
              .nodes = text_new(arena),
              .names = NEW_ARRAY(arena, Name, graph->value_count)};
  Text structure = write_graph(&w, graph);
  Initializers initializers = {0};
  list_push(arena, &initializers.graph, text_bytes(&structure));
  if (!store_weights(&w, request, &initializers)) {
    return false;
  }
  Text opset = text_new(arena);
  wire_put_string(&opset, OPSET_DOMAIN, "");
  wire_put_integer(&opset, OPSET_VERSION, OPSET);
  Text header = text_new(arena);
  wire_put_integer(&header, MODEL_IR_VERSION, IR_VERSION);
  wire_put_string(&header, MODEL_PRODUCER, "netc");
  wire_put_message(&header, MODEL_OPSET, &opset);
  wire_put_header(&header, MODEL_GRAPH, total_size(&initializers.graph));

  *exported = (Exported){.data = initializers.data};
  list_push(arena, &exported->model, text_bytes(&header));
  for (int i = 0; i < initializers.graph.count; i++) {
    list_push(arena, &exported->model, initializers.graph.items[i]);
  }
  return true;
}
