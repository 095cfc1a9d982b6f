// Adds nodes to the ONNX graph being written. A tensor there is its name.
#pragma once

#include "ir/op.h"
#include "support/map.h"

typedef const char *Name;

typedef struct {
  Arena *arena;
  Text nodes;                 // The graph's node fields.
  Name *names;                // By the value's id. A source has none until it is used.
  LIST(const Value *) stored; // The weights that are used.
  Map taken;
  const char *path; // Of the row being written: "/layer1/0/conv1/".
} Writer;

typedef struct {
  const char *name;
  int field; // The one that holds its value; ATTRIBUTE_INT and so on.
  int64_t integer;
  Ints ints;
  double real;
  const char *string;
  const Text *tensor;
} Attribute;

Attribute int_attribute(const char *name, int64_t value);
Attribute ints_attribute(const char *name, Ints values);
Attribute real_attribute(const char *name, double value);
Attribute string_attribute(const char *name, const char *value);
// The list ends at the first null name, so the last attribute may be conditional.
#define ATTRIBUTES(...) ((const Attribute[]){__VA_ARGS__, {0}})

// `attributes` may be null, and a null input is absent. Outputs that are null get new names.
void write_node(Writer *w, const char *op_type, const Attribute *attributes, const Name *inputs,
                int input_count, Name *outputs, int output_count);
Name write_op(Writer *w, const char *op_type, const Attribute *attributes, const Name *inputs,
              int input_count);
#define WRITE(w, op_type, attributes, ...)                                                         \
  write_op(w, op_type, attributes, (Name[]){__VA_ARGS__},                                          \
           (int)(sizeof((Name[]){__VA_ARGS__}) / sizeof(Name)))

Ints extents_of(Writer *w, Shape shape);
// The fields of a TensorProto that come before its data.
void put_tensor_header(Text *out, Name name, DType dtype, Ints dims);

// Null for a null value.
Name name_of(Writer *w, const Value *value);
Name name_as(Writer *w, const Value *value, DType dtype);
Name operand_name(Writer *w, const Node *node, int index);

Name write_number(Writer *w, DType dtype, Number number);
Name write_ints(Writer *w, Ints ints);
Name write_full(Writer *w, DType dtype, Ints dims, double number);
Name write_range(Writer *w, int64_t count);
// These give x itself if they would change nothing, as far as their arguments show.
Name write_cast(Writer *w, Name x, DType from, DType to);
Name write_reshape(Writer *w, Name x, Ints from, Ints to);
Name write_expand(Writer *w, Name x, Ints from, Ints to);
Name write_transpose(Writer *w, Name x, Ints order);
// `pads` holds all the amounts before, and then all those after.
Name write_pad(Writer *w, Name x, DType dtype, Ints pads, double fill);

// Each gives the node's first result, and names any others itself.
typedef Name WriteRule(Writer *w, const Node *node);

// Null if the op has no customary form in ONNX.
WriteRule *layer_rule(const Node *node);
WriteRule write_primitive, write_view, write_unview, write_attention, write_recurrent;
