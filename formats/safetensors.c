// safetensors: eight bytes of length, a JSON header of that length, and the tensors' bytes.
//
//   {"fc.bias": {"dtype": "F32", "shape": [10], "data_offsets": [0, 40]}, …}
#include "formats/stored.h"

#include "formats/json.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8 };

static const char *const type_names[DTYPE_COUNT] = {
    [DTYPE_F16] = "F16",   [DTYPE_BF16] = "BF16",  [DTYPE_F32] = "F32", [DTYPE_F64] = "F64",
    [DTYPE_I8] = "I8",     [DTYPE_I16] = "I16",    [DTYPE_I32] = "I32", [DTYPE_I64] = "I64",
    [DTYPE_U8] = "U8",     [DTYPE_U16] = "U16",    [DTYPE_U32] = "U32", [DTYPE_U64] = "U64",
    [DTYPE_BOOL] = "BOOL", [DTYPE_F8] = "F8_E4M3",
};

static bool find_dtype(const char *name, DType *dtype) {
  for (int i = 0; i < DTYPE_COUNT; i++) {
    if (type_names[i] && string_equal(name, type_names[i])) {
      *dtype = (DType)i;
      return true;
    }
  }
  return false;
}

static bool read_sizes(const FileReader *reader, const Tree *entry, const char *key, Shape *sizes) {
  const Tree *list = tree_get_kind(entry, key, TREE_LIST);
  int count = list ? list->count : 0;
  if (!limit_check(reader->limits, LIMIT_RANK, count, reader->diags, reader->place)) {
    return false;
  }
  Size *items = NEW_ARRAY(reader->arena, Size, count);
  *sizes = (Shape){count, items};
  bool valid = list != NULL;
  for (const Tree *item = tree_first(list); item && valid; item = item->next) {
    valid = item->kind == TREE_INTEGER && item->integer >= 0 && wide_fits_int64(item->integer);
    *items++ = size_of(valid ? item->integer : 0);
  }
  return valid || diag_fail(reader->diags, reader->place, "its %s must be a list of sizes", key);
}

static bool read_tensor(const FileReader *reader, const Tree *entry, Bytes data, Tensor *tensor) {
  Shape range = {0};
  const char *type_name = tree_get_string(entry, "dtype");
  if (!*type_name) {
    return diag_fail(reader->diags, reader->place, "the header gives it no dtype");
  }
  if (!read_sizes(reader, entry, "shape", &tensor->type.shape) ||
      !read_sizes(reader, entry, "data_offsets", &range)) {
    return false;
  }
  if (range.rank != 2 || shape_extent(range, 0) > shape_extent(range, 1)) {
    return diag_fail(reader->diags, reader->place, "its data_offsets, %s, are not a range",
                     shape_text(reader->arena, range));
  }
  uint64_t begin = (uint64_t)shape_extent(range, 0);
  uint64_t end = (uint64_t)shape_extent(range, 1);
  if (end > data.size) {
    return diag_fail(
        reader->diags, reader->place, "it ends at byte %s of %s: is the file truncated?",
        wide_grouped_text(reader->arena, end), wide_grouped_text(reader->arena, data.size));
  }
  tensor->data = data.data + begin;
  if (!find_dtype(type_name, &tensor->type.dtype)) {
    tensor->type = type_unknown(reader->arena, string_head(reader->arena, type_name, 20),
                                tensor->type.shape, (int64_t)(end - begin));
    return true;
  }
  return check_stored_size(reader, tensor->type, end - begin);
}

static int compare_places(const void *first, const void *second) {
  Tensor a = ((const NamedTensor *)first)->tensor;
  Tensor b = ((const NamedTensor *)second)->tensor;
  if (a.data != b.data) {
    return a.data < b.data ? -1 : 1;
  }
  return (tensor_bytes(a) > tensor_bytes(b)) - (tensor_bytes(a) < tensor_bytes(b));
}

// The format demands that the tensors cover the data without holes or overlaps.
static bool check_coverage(const FileReader *reader, NamedTensor *tensors, int count, Bytes data) {
  if (count > 1) {
    qsort(tensors, (size_t)count, sizeof *tensors, compare_places);
  }
  const uint8_t *next = data.data;
  for (int i = 0; i < count; i++) {
    if (tensors[i].tensor.data != next) {
      return diag_fail(reader->diags, file_reader_for(reader, tensors[i].name).place,
                       "its data does not start where that of the tensor before it ends");
    }
    next += tensor_bytes(tensors[i].tensor);
  }
  return next == data.data + data.size ||
         diag_fail(reader->diags, reader->place, "%s bytes at the end belong to no tensor",
                   wide_grouped_text(reader->arena, data.data + data.size - next));
}

// The file is binary, so a fault's place is a byte of the header and not a line.
static const Tree *read_header(const FileReader *reader, Arena *scratch, Bytes header) {
  Source source = {"", string_copy(scratch, (const char *)header.data, header.size), header.size};
  Diags faults = {.arena = reader->arena};
  const Tree *entries = json_read(scratch, &faults, &source, (JsonRules){.subject = "the header"});
  if (!entries) {
    const Diagnostic *fault = diag_last(&faults);
    diag_error(reader->diags, reader->place, "%s, at byte %u", fault->message,
               fault->span.begin + 1);
  }
  return entries;
}

bool safetensors_parse(Arena *arena, const char *path, Bytes bytes, TensorList *tensors,
                       Diags *diags, const Limits *limits) {
  FileReader reader = file_reader_new(arena, path, diags, limits);
  if (bytes.size <= LENGTH_BYTES || bytes.data[LENGTH_BYTES] != '{') {
    return diag_fail(diags, reader.place, "this is neither a safetensors nor an .npz file");
  }
  uint64_t length = read_unsigned(bytes.data, LENGTH_BYTES);
  if (!limit_check(limits, LIMIT_SAFETENSORS_HEADER, length, diags, reader.place)) {
    return false;
  }
  if (length > bytes.size - LENGTH_BYTES) {
    return diag_fail(diags, reader.place, "the file is truncated within its header");
  }
  Bytes data = {bytes.data + LENGTH_BYTES + length, bytes.size - LENGTH_BYTES - length};
  // A header's tree is many times the size of what is kept of it.
  Arena *scratch = arena_child(arena);
  const Tree *header = read_header(&reader, scratch, (Bytes){bytes.data + LENGTH_BYTES, length});
  TensorList found = {0};
  bool ok = header != NULL;
  for (const Tree *entry = tree_first(header); ok && entry; entry = entry->next) {
    if (!string_equal(entry->key, "__metadata__")) {
      NamedTensor named = {.name = string_copy(arena, entry->key, strlen(entry->key)),
                           .file = path};
      FileReader within = file_reader_for(&reader, named.name);
      ok = read_tensor(&within, entry, data, &named.tensor);
      list_push(scratch, &found, named);
      list_push(arena, tensors, named);
    }
  }
  ok = ok && check_coverage(&reader, found.items, found.count, data);
  arena_free(scratch);
  return ok;
}

static void describe_tensor(Tree *entry, Tensor tensor, size_t offset) {
  tree_add_string(entry, "dtype", type_names[tensor.type.dtype]);
  Tree *shape = tree_add_list(entry, "shape");
  for (int axis = 0; axis < tensor.type.shape.rank; axis++) {
    tree_add_integer(shape, NULL, shape_extent(tensor.type.shape, axis));
  }
  Tree *range = tree_add_list(entry, "data_offsets");
  tree_add_integer(range, NULL, offset);
  tree_add_integer(range, NULL, offset + tensor_bytes(tensor));
}

bool safetensors_write(Arena *arena, const char *path, const TensorList *tensors, Diags *diags) {
  enum { HEADER_PARTS = 2 };
  Bytes *parts = NEW_ARRAY(arena, Bytes, HEADER_PARTS + tensors->count);
  Tree *entries = tree_new(arena);
  tree_add_string(tree_add_map(entries, "__metadata__"), "format", "pt");
  size_t offset = 0;
  for (int i = 0; i < tensors->count; i++) {
    Tensor tensor = tensors->items[i].tensor;
    if (!type_names[tensor.type.dtype]) {
      tensor = tensor_convert(arena, tensor, dtype_widened(tensor.type.dtype));
    }
    size_t size = tensor_bytes(tensor);
    describe_tensor(tree_add_map(entries, tensors->items[i].name), tensor, offset);
    parts[HEADER_PARTS + i] = (Bytes){tensor.data, size};
    offset += size;
  }
  Text header = text_new(arena);
  json_write(entries, (JsonStyle){.one_line = true}, &header);
  text_repeat(&header, " ", (int)(-header.length % LENGTH_BYTES)); // Aligns the data.
  uint64_t length = header.length;
  parts[0] = (Bytes){(const uint8_t *)&length, sizeof length};
  parts[1] = text_bytes(&header);
  return file_write(diags, path, parts, HEADER_PARTS + tensors->count);
}
