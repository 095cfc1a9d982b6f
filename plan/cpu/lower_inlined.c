// Adds the terms of an inlined value to the formula or nest that reads it. The views between the
// two go into the strides of what it loads.
#include "plan/cpu/planner.h"

#include "ir/op.h"

// The nodes that lie between a value and its reader, the nearest first.
typedef struct Path {
  const Node *node;
  const struct Path *rest;
} Path;

static Placed as_reader_sees(Placed tensor, const Path *path) {
  for (; path; path = path->rest) {
    const Node *node = path->node;
    if (node->op->primitive == PRIMITIVE_MAP) {
      tensor = layout_broadcast(&tensor, node_shape(node));
    } else if (node->op->primitive == PRIMITIVE_VIEW) {
      tensor = layout_view(&tensor, node->attrs, node_shape(node));
    } else {
      layout_reshape(&tensor, node_shape(node), &tensor); // It only adds or drops axes of size 1.
    }
  }
  return tensor;
}

static int term_along(Planner *planner, const Reader *reader, const Value *value,
                      const Path *path) {
  Term number;
  if (value_as_term(value, &number)) {
    return terms_add(reader->terms, number);
  }
  if (!value_is_inlined(&planner->fusion, value)) {
    return reader->load(reader->context, as_reader_sees(place_of(planner, value), path));
  }
  const Node *node = value->node;
  int operands[3] = {0};
  for (int i = 0; i < node->input_count; i++) {
    operands[i] = term_along(planner, reader, node->inputs[i], &(Path){node, path});
  }
  return node_is_layout(node) ? operands[0] : terms_add_map(reader->terms, node, operands);
}

int read_value(Planner *planner, const Reader *reader, const Value *value) {
  return term_along(planner, reader, value, NULL);
}
