#include "formats/packed.h"

typedef struct {
  const char *ending;
  const char *plain; // What the plain weight's name has in its place.
  bool holds_elements;
} PartName;

// The first that fits counts.
static const PartName part_names[] = {
    // GPTQ and AWQ
    {".qweight", ".weight", true},
    {".qzeros", ".weight", false},
    {".scales", ".weight", false},
    {".g_idx", ".weight", false},
    // MLX, beside its ".scales"
    {".biases", ".weight", false},
    // bitsandbytes
    {".SCB", ".weight", false},
    {"_format", "", false},
    {".absmax", "", false},
    {".quant_map", "", false},
    {".nested_absmax", "", false},
    {".nested_quant_map", "", false},
    {".quant_state.bitsandbytes__nf4", "", false},
    {".quant_state.bitsandbytes__fp4", "", false},
    // The scales of a layer's input
    {".input_scale", ".weight", false},
    {".input_global_scale", ".weight", false},
    {".input_zero_point", ".weight", false},
    {".activation_scale", ".weight", false},
    {".pre_quant_scale", ".weight", false},
    {"_input_scale", "", false},
    // compressed-tensors, FP8 and ModelOpt
    {"_packed", "", true},
    {"_global_scale", "", false},
    {"_weight_scale", "", false},
    {"_weight_scale_2", "", false},
    {"_scale", "", false},
    {"_scale_2", "", false},
    {"_scale_inv", "", false},
    {"_zero_point", "", false},
    {"_g_idx", "", false},
    {"_shape", "", false},
    {".scale", ".weight", false},
    // MXFP4
    {"_blocks", "", true},
    {"_scales", "", false},
};

static const PartName *find_part_name(const char *name) {
  size_t length = strlen(name);
  for (const PartName *part = part_names; part < part_names + COUNT_OF(part_names); part++) {
    size_t ending = strlen(part->ending);
    if (ending < length && memcmp(name + length - ending, part->ending, ending) == 0) {
      return part;
    }
  }
  return NULL;
}

Map packed_weights(Arena *arena, const TensorList *tensors) {
  Map weights = {0};
  for (int i = 0; i < tensors->count; i++) {
    const NamedTensor *named = &tensors->items[i];
    const PartName *part = find_part_name(named->name);
    if (!part) {
      continue;
    }
    const char *name =
        string_format(arena, "%.*s%s", (int)(strlen(named->name) - strlen(part->ending)),
                      named->name, part->plain);
    Packed *packed = map_get(&weights, name);
    if (!packed) {
      packed = NEW(arena, Packed);
      map_put(arena, &weights, name, packed);
    }
    list_push(arena, &packed->parts, named);
    packed->elements = part->holds_elements ? named : packed->elements;
  }
  for (int i = 0; weights.count > 0 && i < tensors->count; i++) {
    const NamedTensor *named = &tensors->items[i];
    Packed *packed = map_get(&weights, named->name);
    if (packed && !packed->elements) {
      packed->elements = named;
      list_push(arena, &packed->parts, named);
    }
  }
  return weights;
}

// One axis of the matrix is kept and the other is packed, or else all is packed into one column.
static bool packs(Shape stored, Wide word_bits, Shape wanted, int bits) {
  Wide rows = shape_extent(stored, 0),
       columns = shape_element_count(shape_range(stored, 1, stored.rank));
  for (int axis = 0; axis < 2; axis++) {
    Wide kept = shape_extent(wanted, axis);
    Wide words = ((Wide)shape_extent(wanted, 1 - axis) * bits + word_bits - 1) / word_bits;
    if ((rows == kept && columns == words) || (rows == words && columns == kept)) {
      return true;
    }
  }
  return columns == 1 &&
         rows == ((Wide)shape_element_count(wanted) * bits + word_bits - 1) / word_bits;
}

StorageFormat *packed_format(Arena *arena, const Packed *packed, bool stacked,
                             const StorageFormat *declared, Shape wanted) {
  Tensor elements = packed->elements->tensor;
  Shape shape = elements.type.shape;
  int64_t words = shape_element_count(shape);
  Wide word_bits = words > 0 ? (Wide)tensor_bytes(elements) * 8 / words : 0;
  if (shape.rank < 2 + stacked || word_bits == 0) {
    return NULL;
  }
  Shape stored = shape_range(shape, stacked, shape.rank);
  StorageFormat format = {.name = "i4", .kind = KIND_SIGNED, .bits = 4};
  if (declared) {
    format =
        (StorageFormat){.name = declared->name, .kind = declared->kind, .bits = declared->bits};
  } else if (packs(stored, word_bits, wanted, 8)) {
    bool is_float = dtype_is_float(elements.type.dtype) || elements.type.format;
    format = (StorageFormat){
        .name = is_float ? "f8" : "i8", .kind = is_float ? KIND_FLOAT : KIND_SIGNED, .bits = 8};
  }
  return packs(stored, word_bits, wanted, format.bits)
             ? COPY_ARRAY(arena, StorageFormat, &format, 1)
             : NULL;
}
