#include "frontend/onnx/export/writer.h"

#include "frontend/onnx/file/schema.h"
#include "frontend/onnx/file/wire.h"
#include "frontend/onnx/names.h"
#include "ir/sources.h"

#include <string.h>

Attribute int_attribute(const char *name, int64_t value) {
  return (Attribute){.name = name, .field = ATTRIBUTE_INT, .integer = value};
}

Attribute ints_attribute(const char *name, Ints values) {
  return (Attribute){.name = name, .field = ATTRIBUTE_INTS, .ints = values};
}

Attribute real_attribute(const char *name, double value) {
  return (Attribute){.name = name, .field = ATTRIBUTE_FLOAT, .real = value};
}

Attribute string_attribute(const char *name, const char *value) {
  return (Attribute){.name = name, .field = ATTRIBUTE_STRING, .string = value};
}

static void put_attribute(Text *node, const Attribute *attribute) {
  Text out = text_new(node->arena);
  wire_put_string(&out, ATTRIBUTE_NAME, attribute->name);
  if (attribute->field == ATTRIBUTE_INT) {
    wire_put_integer(&out, ATTRIBUTE_INT, attribute->integer);
  } else if (attribute->field == ATTRIBUTE_FLOAT) {
    wire_put_float(&out, ATTRIBUTE_FLOAT, (float)attribute->real);
  } else if (attribute->field == ATTRIBUTE_STRING) {
    wire_put_string(&out, ATTRIBUTE_STRING, attribute->string);
  } else if (attribute->field == ATTRIBUTE_TENSOR) {
    wire_put_message(&out, ATTRIBUTE_TENSOR, attribute->tensor);
  }
  for (int i = 0; i < attribute->ints.count; i++) {
    wire_put_integer(&out, ATTRIBUTE_INTS, attribute->ints.items[i]);
  }
  wire_put_integer(&out, ATTRIBUTE_TYPE, attribute->field - 1);
  wire_put_message(node, NODE_ATTRIBUTE, &out);
}

void write_node(Writer *w, const char *op_type, const Attribute *attributes, const Name *inputs,
                int input_count, Name *outputs, int output_count) {
  Arena *arena = w->arena;
  Name name = unique_name(arena, &w->taken, string_format(arena, "%s%s", w->path, op_type));
  Text node = text_new(arena);
  while (input_count > 0 && !inputs[input_count - 1]) {
    input_count--;
  }
  for (int i = 0; i < input_count; i++) {
    wire_put_string(&node, NODE_INPUT, inputs[i] ? inputs[i] : "");
  }
  for (int i = 0; i < output_count; i++) {
    if (!outputs[i]) {
      outputs[i] = unique_name(arena, &w->taken, string_format(arena, "%s_output_%d", name, i));
    }
    wire_put_string(&node, NODE_OUTPUT, outputs[i]);
  }
  wire_put_string(&node, NODE_NAME, name);
  wire_put_string(&node, NODE_OP_TYPE, op_type);
  for (const Attribute *attribute = attributes; attribute && attribute->name; attribute++) {
    put_attribute(&node, attribute);
  }
  wire_put_message(&w->nodes, GRAPH_NODE, &node);
}

Name write_op(Writer *w, const char *op_type, const Attribute *attributes, const Name *inputs,
              int input_count) {
  Name output = NULL;
  write_node(w, op_type, attributes, inputs, input_count, &output, 1);
  return output;
}

Ints extents_of(Writer *w, Shape shape) {
  int64_t *extents = NEW_ARRAY(w->arena, int64_t, shape.rank);
  for (int axis = 0; axis < shape.rank; axis++) {
    extents[axis] = shape_extent(shape, axis);
  }
  return (Ints){shape.rank, extents};
}

void put_tensor_header(Text *out, Name name, DType dtype, Ints dims) {
  for (int axis = 0; axis < dims.count; axis++) {
    wire_put_integer(out, TENSOR_DIMS, dims.items[axis]);
  }
  wire_put_integer(out, TENSOR_DATA_TYPE, onnx_dtype_code(dtype));
  wire_put_string(out, TENSOR_NAME, name);
}

// An op whose one attribute is a tensor, which is converted to `dtype`.
static Name write_with_value(Writer *w, const char *op_type, Name input, Tensor value,
                             DType dtype) {
  int64_t count = shape_element_count(value.type.shape);
  size_t size = (size_t)count * dtype_bytes(dtype);
  void *data = arena_alloc(w->arena, size, 1);
  elements_convert(value.type.dtype, value.data, dtype, data, count);
  Text tensor = text_new(w->arena);
  put_tensor_header(&tensor, "", dtype, extents_of(w, value.type.shape));
  wire_put_header(&tensor, TENSOR_RAW_DATA, size);
  text_add_bytes(&tensor, data, size);
  return WRITE(w, op_type,
               ATTRIBUTES({.name = "value", .field = ATTRIBUTE_TENSOR, .tensor = &tensor}), input);
}

static Name write_constant(Writer *w, Tensor value, DType dtype) {
  return write_with_value(w, "Constant", NULL, value, dtype);
}

Name name_of(Writer *w, const Value *value) {
  if (!value) {
    return NULL;
  }
  Name *name = &w->names[value->id];
  Tensor literal;
  if (!*name && value_literal(value, &literal)) {
    *name = write_constant(w, literal, value->type.dtype);
  } else if (!*name) {
    *name = unique_name(w->arena, &w->taken, value_weight(value)->name);
    list_push(w->arena, &w->stored, value);
  }
  return *name;
}

Name name_as(Writer *w, const Value *value, DType dtype) {
  Tensor literal;
  if (value->type.dtype != dtype && value_literal(value, &literal)) {
    return write_constant(w, literal, dtype);
  }
  return write_cast(w, name_of(w, value), value->type.dtype, dtype);
}

Name operand_name(Writer *w, const Node *node, int index) {
  return index < node->input_count ? name_of(w, node->inputs[index]) : NULL;
}

Name write_number(Writer *w, DType dtype, Number number) {
  int64_t element = 0;
  element_set_number(dtype, &element, 0, number);
  return write_constant(w, (Tensor){{.dtype = dtype}, &element}, dtype);
}

Name write_ints(Writer *w, Ints ints) {
  return write_constant(w, (Tensor){type_of(DTYPE_I64, SHAPE(size_of(ints.count))), ints.items},
                        DTYPE_I64);
}

Name write_full(Writer *w, DType dtype, Ints dims, double number) {
  Tensor value = {type_of(DTYPE_F64, SHAPE(size_of(1))), &number};
  return write_with_value(w, "ConstantOfShape", write_ints(w, dims), value, dtype);
}

Name write_range(Writer *w, int64_t count) {
  Name start = write_number(w, DTYPE_I64, 0);
  Name limit = write_constant(w, (Tensor){{.dtype = DTYPE_I64}, &count}, DTYPE_I64);
  return WRITE(w, "Range", NULL, start, limit, write_number(w, DTYPE_I64, 1));
}

Name write_cast(Writer *w, Name x, DType from, DType to) {
  return from == to ? x : WRITE(w, "Cast", ATTRIBUTES(int_attribute("to", onnx_dtype_code(to))), x);
}

static bool same_ints(Ints a, Ints b) {
  return a.count == b.count &&
         (a.count == 0 || memcmp(a.items, b.items, (size_t)a.count * sizeof(int64_t)) == 0);
}

Name write_reshape(Writer *w, Name x, Ints from, Ints to) {
  return same_ints(from, to) ? x : WRITE(w, "Reshape", NULL, x, write_ints(w, to));
}

Name write_expand(Writer *w, Name x, Ints from, Ints to) {
  return same_ints(from, to) ? x : WRITE(w, "Expand", NULL, x, write_ints(w, to));
}

Name write_transpose(Writer *w, Name x, Ints order) {
  for (int axis = 0; axis < order.count; axis++) {
    if (order.items[axis] != axis) {
      return WRITE(w, "Transpose", ATTRIBUTES(ints_attribute("perm", order)), x);
    }
  }
  return x;
}

Name write_pad(Writer *w, Name x, DType dtype, Ints pads, double fill) {
  for (int i = 0; i < pads.count; i++) {
    if (pads.items[i] != 0) {
      Name amounts = write_ints(w, pads);
      return WRITE(w, "Pad", NULL, x, amounts, write_number(w, dtype, fill));
    }
  }
  return x;
}
