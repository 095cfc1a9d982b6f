// A view is sized like the tensor that it shows, so a transposed 4-bit weight is still read as 4
// bits an element.
#include "passes/analysis/storage.h"

#include "ir/ops/sequences.h"
#include "ir/sources.h"

#include <fnmatch.h>

enum { SCALE_BYTES = 2 };

bool weight_format_applies(const WeightFormat *format, const Value *value) {
  const Weight *weight = value_weight(value);
  if (!weight || !dtype_is_float(value->type.dtype) ||
      (weight->role != ROLE_PARAMETER && weight->role != ROLE_BUFFER)) {
    return false;
  }
  bool named = !format->glob || fnmatch(format->glob, weight->name, 0) == 0;
  for (int i = 0; !named && i < weight->aliases.count; i++) {
    named = fnmatch(format->glob, weight->aliases.items[i], 0) == 0;
  }
  return named;
}

static const WeightFormat *find_format(const Precision *precision, const Value *value) {
  for (int i = precision->weights.count - 1; i >= 0; i--) {
    if (weight_format_applies(&precision->weights.items[i], value)) {
      return &precision->weights.items[i];
    }
  }
  return NULL;
}

Storage storage_of(Arena *arena, const Graph *graph, const Precision *precision) {
  Storage storage = {
      .graph = graph,
      .precision = precision,
      .owners = NEW_ARRAY(arena, const Value *, graph->value_count),
      .formats = NEW_ARRAY(arena, const WeightFormat *, graph->value_count),
  };
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.items[i];
    for (int r = 0; r < node->results.count; r++) {
      const Value *value = node->results.items[r];
      bool view = node->op->is_view;
      storage.owners[value->id] = view ? storage.owners[node->inputs[0]->id] : value;
      storage.formats[value->id] =
          view ? storage.formats[node->inputs[0]->id] : find_format(precision, value);
    }
  }
  return storage;
}

DType storage_dtype(const Storage *storage, const Value *value) {
  if (storage->formats[value->id]) {
    return storage->formats[value->id]->dtype;
  }
  bool resized = storage->precision->sets_floats && dtype_is_float(value->type.dtype);
  return resized ? storage->precision->floats : value->type.dtype;
}

// A group does not run from one output feature into the next.
static Size scale_count(Calc *calc, Shape shape, int64_t group) {
  Size rows = shape.rank > 1 ? shape.dims[0] : size_of(1);
  Shape row = shape.rank > 1 ? shape_range(shape, 1, shape.rank) : shape;
  return size_mul(calc, rows, size_ceil_div(calc, shape_elements(calc, row), size_of(group)));
}

Size storage_part_bytes(Calc *calc, const Storage *storage, const Value *value, Size elements) {
  Size bytes = type_bytes(calc, (Type){storage_dtype(storage, value), SHAPE(elements)});
  const WeightFormat *format = storage->formats[value->id];
  if (!format || format->group == 0) {
    return bytes;
  }
  Shape whole = storage->owners[value->id]->type.shape;
  Size scales = size_equal(elements, shape_elements(calc, whole))
                    ? scale_count(calc, whole, format->group)
                    : size_ceil_div(calc, elements, size_of(format->group));
  return size_add(calc, bytes, size_times(calc, SCALE_BYTES, scales));
}

Size storage_bytes(Calc *calc, const Storage *storage, const Value *value) {
  if (!storage->formats[value->id]) {
    return type_bytes(calc, (Type){storage_dtype(storage, value), value->type.shape});
  }
  return storage_part_bytes(calc, storage, value, shape_elements(calc, value->type.shape));
}

bool storage_is_activation(const Storage *storage, const Value *value) {
  return storage->owners[value->id] == value && !value->node->constant && !value_weight(value) &&
         value->node->op != &op_kv_cache;
}
