// Loads a checkpoint's tensor, with its values as they were before a converter rearranged them.
#include "formats/tensor_file.h"

// Which of the file's rows holds a row of the tensor. The odd rows' tensor comes after the other.
static int64_t stored_row(const Translation *how, int64_t row, int64_t rows) {
  if (how->odd_name) {
    return row / 2 + row % 2 * (rows / 2);
  }
  if (!how->interleaved_heads) {
    return row;
  }
  int64_t half = rows / how->interleaved_heads / 2, within = row % (2 * half);
  return row - within + within % half * 2 + within / half;
}

static Tensor untranslate(Arena *arena, const NamedTensor *named, const Tensor *parts,
                          int part_count) {
  const Translation *how = named->translation;
  Shape shape = named->tensor.type.shape;
  int64_t count = shape_element_count(shape);
  float *stored = NEW_ARRAY(arena, float, count), *values = NEW_ARRAY(arena, float, count);
  for (int i = 0; i < part_count; i++) {
    tensor_decode(parts[i], DTYPE_F32, stored + i * (count / part_count));
  }
  // Here a row is one of the file's, which is a column of a transposed tensor.
  int64_t rows = shape_extent(shape, how->transposed), length = count / rows;
  for (int64_t row = 0; row < rows; row++) {
    const float *from = stored + stored_row(how, row, rows) * length;
    for (int64_t i = 0; i < length; i++) {
      values[how->transposed ? i * rows + row : row * length + i] = from[i] - (float)how->offset;
    }
  }
  return (Tensor){type_of(DTYPE_F32, shape), values};
}

static bool is_rearranged(const NamedTensor *named) {
  const Translation *how = named->translation;
  Shape shape = named->tensor.type.shape;
  return how && (how->odd_name || how->transposed || how->interleaved_heads || how->offset != 0) &&
         shape.rank > 0 && shape_element_count(shape) > 0;
}

static bool is_still_there(const Arena *arena, Diags *diags, Tensor tensor) {
  return file_still_holds(arena, diags, (Bytes){tensor.data, tensor_bytes(tensor)});
}

// transformers unties two weights whose values differ, so its outputs are then another model's.
static bool compare_with_twin(const Arena *arena, Diags *diags, const NamedTensor *named) {
  Tensor own = named->tensor, other = named->twin->tensor;
  if (!is_still_there(arena, diags, own) || !is_still_there(arena, diags, other)) {
    return false;
  }
  size_t size = tensor_bytes(own);
  if (type_format(own.type) != type_format(other.type) || size != tensor_bytes(other) ||
      memcmp(own.data, other.data, size) != 0) {
    diag_warning(diags, span_of_tensor(diags->arena, named->twin->file, named->twin->name),
                 "it is no copy of %s, but the model ties the two, so it is not used", named->name);
  }
  file_drop_pages(arena, (Bytes){other.data, tensor_bytes(other)});
  return true;
}

bool named_tensor_load(const void *stored, Arena *arena, Diags *diags, Tensor *tensor) {
  const NamedTensor *named = stored;
  if (!tensor_can_decode(named->tensor)) {
    const char *name = named->translation ? named->translation->stored_name : named->name;
    Diagnostic *error = diag_error(diags, span_of_tensor(diags->arena, named->file, name),
                                   "netc can size its format, %s, but cannot decode it",
                                   type_format(named->tensor.type)->name);
    diag_hint(error, "run the model from floats, from GGUF's q2_k to q8_0, or with random weights "
                     "from its config.json");
    return false;
  }
  if (named->twin && !compare_with_twin(arena, diags, named)) {
    return false;
  }
  *tensor = named->tensor;
  if (!is_rearranged(named)) {
    return true;
  }
  int part_count = named->translation->odd_name ? 2 : 1;
  Size elements = size_of(shape_element_count(tensor->type.shape) / part_count);
  Type part = {tensor->type.dtype, {1, &elements}, tensor->type.format};
  Tensor parts[] = {{part, tensor->data}, {part, named->translation->odd_data}};
  if (!is_still_there(arena, diags, parts[0]) ||
      !is_still_there(arena, diags, parts[part_count - 1])) {
    return false;
  }
  *tensor = untranslate(arena, named, parts, part_count);
  for (int i = 0; i < part_count; i++) {
    file_drop_pages(arena, (Bytes){parts[i].data, tensor_bytes(parts[i])});
  }
  return true;
}
