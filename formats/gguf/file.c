// One GGUF file, of version 2 or 3. Numbers are little-endian, and a string is a u64 length and
// then its bytes.
//
//   "GGUF", version: u32, tensors: u64, keys: u64
//   each key:    name, type: u32, value
//   each tensor: name, rank: u32, sizes: u64[rank] with the innermost first, type: u32, offset: u64
//   padding up to the alignment, and then the data that the offsets count from
#include "formats/gguf.h"

#include "formats/stored.h"
#include "support/map.h"

#include <stdlib.h>

enum { USUAL_ALIGNMENT = 32, DEEPEST_LIST = 8, LONGEST_KEPT_LIST = 4096 };

// The types of values by their numbers. Strings and lists have no element type.
enum { VALUE_STRING = 8, VALUE_LIST };
static const DType value_types[] = {DTYPE_U8,  DTYPE_I8,  DTYPE_U16,  DTYPE_I16,   DTYPE_U32,
                                    DTYPE_I32, DTYPE_F32, DTYPE_BOOL, DTYPE_COUNT, DTYPE_COUNT,
                                    DTYPE_U64, DTYPE_I64, DTYPE_F64};

// ggml's numbers for the rows of the storage table. The gaps are formats that it has withdrawn.
static const char *const tensor_types[] = {
    [0] = "f32",     [1] = "f16",      [2] = "q4_0",   [3] = "q4_1",    [6] = "q5_0",
    [7] = "q5_1",    [8] = "q8_0",     [9] = "q8_1",   [10] = "q2_k",   [11] = "q3_k",
    [12] = "q4_k",   [13] = "q5_k",    [14] = "q6_k",  [15] = "q8_k",   [16] = "iq2_xxs",
    [17] = "iq2_xs", [18] = "iq3_xxs", [19] = "iq1_s", [20] = "iq4_nl", [21] = "iq3_s",
    [22] = "iq2_s",  [23] = "iq4_xs",  [24] = "i8",    [25] = "i16",    [26] = "i32",
    [27] = "i64",    [28] = "f64",     [29] = "iq1_m", [30] = "bf16",   [34] = "tq1_0",
    [35] = "tq2_0",  [39] = "mxfp4",   [40] = "nvfp4", [41] = "q1_0",   [42] = "q2_0",
    [43] = "f8",
};

typedef struct {
  FileReader file; // Its place is the key or tensor that is being read.
  Bytes bytes;
  size_t at;
  Wide entries;
} Cursor;

static bool take(Cursor *c, Wide size, const uint8_t **start) {
  *start = c->bytes.data + c->at;
  if (size > c->bytes.size - c->at) {
    return diag_fail(c->file.diags, c->file.place,
                     "the file ends within its header, at byte %s: is it truncated?",
                     wide_grouped_text(c->file.arena, c->bytes.size));
  }
  c->at += (size_t)size;
  return limit_check(c->file.limits, LIMIT_GGUF_HEADER, c->at, c->file.diags, c->file.place);
}

static bool take_number(Cursor *c, int width, uint64_t *number) {
  const uint8_t *start;
  bool ok = take(c, width, &start);
  *number = ok ? read_unsigned(start, width) : 0;
  return ok;
}

// With a null `string`, it is skipped.
static bool take_string(Cursor *c, const char **string) {
  uint64_t length;
  const uint8_t *start;
  if (!take_number(c, 8, &length) || !take(c, length, &start)) {
    return false;
  }
  if (string) {
    *string = string_copy(c->file.arena, (const char *)start, length);
  }
  return true;
}

static bool count_entries(Cursor *c, Wide more) {
  c->entries += more;
  return limit_check(c->file.limits, LIMIT_GGUF_ENTRIES, c->entries, c->file.diags, c->file.place);
}

static bool take_type(Cursor *c, uint64_t *type) {
  return take_number(c, 4, type) && (*type < COUNT_OF(value_types) ||
                                     diag_fail(c->file.diags, c->file.place,
                                               "GGUF has no values of type %u", (unsigned)*type));
}

static void add_number(Tree *parent, const char *key, DType dtype, const uint8_t *data,
                       int64_t index) {
  if (dtype == DTYPE_BOOL) {
    tree_add_bool(parent, key, data[index] != 0);
  } else if (dtype_is_float(dtype)) {
    tree_add_real(parent, key, element_as_real(dtype, data, index));
  } else {
    int64_t integer = element_as_integer(dtype, data, index);
    tree_add_integer(parent, key, dtype == DTYPE_U64 ? (Wide)(uint64_t)integer : integer);
  }
}

// With a null `parent`, it is skipped.
static bool take_list(Cursor *c, Tree *parent, const char *key, int depth) {
  uint64_t type, count;
  if (depth == DEEPEST_LIST) {
    return diag_fail(c->file.diags, c->file.place, "its lists nest more than %d deep", depth);
  }
  if (!take_type(c, &type) || !take_number(c, 8, &count)) {
    return false;
  }
  DType dtype = value_types[type];
  const uint8_t *start = NULL;
  bool ok = dtype == DTYPE_COUNT || take(c, (Wide)count * (Wide)dtype_bytes(dtype), &start);
  // Each of these takes some bytes, so the file's size bounds the loop.
  for (uint64_t i = 0; ok && dtype == DTYPE_COUNT && i < count; i++) {
    ok = type == VALUE_STRING ? take_string(c, NULL) : take_list(c, NULL, NULL, depth + 1);
  }
  if (!ok || !parent) {
    return ok;
  }
  if (!start || count > LONGEST_KEPT_LIST) {
    tree_add_null(parent, key);
    return true;
  }
  Tree *list = tree_add_list(parent, key);
  for (int64_t i = 0; i < (int64_t)count; i++) {
    add_number(list, NULL, dtype, start, i);
  }
  return count_entries(c, count);
}

static bool take_value(Cursor *c, Tree *parent, const char *key) {
  uint64_t type;
  const char *string = NULL;
  const uint8_t *start;
  if (!take_type(c, &type)) {
    return false;
  }
  if (type == VALUE_LIST) {
    return take_list(c, parent, key, 0);
  }
  if (type == VALUE_STRING ? !take_string(c, parent ? &string : NULL)
                           : !take(c, dtype_bytes(value_types[type]), &start)) {
    return false;
  }
  if (string) {
    tree_add_string(parent, key, string);
  } else if (parent) {
    add_number(parent, key, value_types[type], start, 0);
  }
  return true;
}

// Until the next name, errors are about this one.
static bool take_name(Cursor *c, const char *what, Map *seen, const char **name) {
  c->file.place.part = NULL;
  if (!take_string(c, name)) {
    return false;
  }
  Arena *arena = c->file.diags->arena;
  c->file.place.part = string_format(arena, "%s '%s'", what, string_head(arena, *name, 200));
  if (map_get(seen, *name)) {
    return diag_fail(c->file.diags, c->file.place, "it is given twice");
  }
  map_put(c->file.arena, seen, *name, *name);
  return true;
}

static bool take_metadata(Cursor *c, uint64_t count, Tree *metadata) {
  Map seen = {0};
  bool ok = true;
  for (uint64_t i = 0; ok && i < count; i++) {
    const char *key;
    ok = take_name(c, "key", &seen, &key) &&
         take_value(c, string_starts_with(key, "tokenizer.") ? NULL : metadata, key);
  }
  return ok;
}

static bool take_shape(Cursor *c, Shape *shape) {
  uint64_t rank;
  if (!take_number(c, 4, &rank) ||
      !limit_check(c->file.limits, LIMIT_RANK, rank, c->file.diags, c->file.place)) {
    return false;
  }
  Size *dims = NEW_ARRAY(c->file.arena, Size, rank);
  *shape = (Shape){(int)rank, dims};
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    uint64_t extent;
    if (!take_number(c, 8, &extent)) {
      return false;
    }
    if (extent > INT64_MAX) {
      return diag_fail(c->file.diags, c->file.place, "it has an axis of negative size");
    }
    dims[axis] = size_of(extent);
  }
  return true;
}

static bool set_tensor_type(const FileReader *file, uint64_t number, Type *type) {
  const char *name = number < COUNT_OF(tensor_types) ? tensor_types[number] : NULL;
  if (!name) {
    name = string_format(file->arena, "ggml_type_%u", (unsigned)number);
    *type = type_unknown(file->arena, name, type->shape, 0);
    return true;
  }
  if (dtype_parse(name, &type->dtype)) {
    return true;
  }
  *type = (Type){DTYPE_F32, type->shape, storage_format_named(name)};
  int64_t row = type->shape.rank > 0 ? shape_extent(type->shape, -1) : 1;
  return row % type->format->block == 0 ||
         diag_fail(file->diags, file->place, "its rows of %lld are not whole blocks of %s",
                   (long long)row, name);
}

typedef struct {
  NamedTensor named;
  uint64_t offset;
} Entry;

static bool take_entries(Cursor *c, Entry *entries, uint64_t count) {
  Map seen = {0};
  bool ok = true;
  for (Entry *entry = entries; ok && entry < entries + count; entry++) {
    Type *type = &entry->named.tensor.type;
    uint64_t number;
    ok = take_name(c, "tensor", &seen, &entry->named.name) && take_shape(c, &type->shape) &&
         take_number(c, 4, &number) && take_number(c, 8, &entry->offset) &&
         set_tensor_type(&c->file, number, type);
  }
  return ok;
}

static int compare_places(const void *first, const void *second) {
  const Entry *a = first, *b = second;
  size_t a_bytes = tensor_bytes(a->named.tensor), b_bytes = tensor_bytes(b->named.tensor);
  return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset)
                                : (a_bytes > b_bytes) - (a_bytes < b_bytes);
}

static bool place_tensors(const Cursor *c, Entry *entries, size_t count, Gguf *gguf) {
  const FileReader *file = &c->file;
  const Tree *given = tree_get(gguf->metadata, "general.alignment");
  Wide alignment = given ? tree_get_integer(gguf->metadata, given->key) : USUAL_ALIGNMENT;
  if (alignment < 1 || (alignment & (alignment - 1)) != 0) {
    return diag_fail(file->diags, file->place, "its general.alignment is no power of 2");
  }
  qsort(entries, count, sizeof *entries, compare_places);
  Wide start = ((Wide)c->at + alignment - 1) / alignment * alignment, end = start;
  for (Entry *entry = entries; entry < entries + count; entry++) {
    Wide begin = start + entry->offset;
    bool is_misplaced = begin < end || begin % alignment != 0;
    end = begin + tensor_bytes(entry->named.tensor);
    if (is_misplaced || end > c->bytes.size) {
      Span place = file_reader_for(file, entry->named.name).place;
      return is_misplaced
                 ? diag_fail(file->diags, place, "its data is not aligned, or overlaps another's")
                 : diag_fail(file->diags, place, "it ends at byte %s of %s: is the file truncated?",
                             wide_grouped_text(file->arena, end),
                             wide_grouped_text(file->arena, c->bytes.size));
    }
    entry->named.tensor.data = c->bytes.data + begin;
    entry->named.file = gguf->path;
    list_push(file->arena, &gguf->tensors, entry->named);
  }
  return true;
}

static bool take_version(Cursor *c) {
  uint64_t version;
  if (!bytes_start_with(c->bytes, GGUF_MAGIC)) {
    return diag_fail(c->file.diags, c->file.place, "this is not a GGUF file");
  }
  c->at = strlen(GGUF_MAGIC);
  if (!take_number(c, 4, &version)) {
    return false;
  }
  if (version != 0 && version % (1 << 24) == 0) {
    return diag_fail(c->file.diags, c->file.place, "netc does not read big-endian GGUF files");
  }
  return version == 2 || version == 3 ||
         diag_fail(c->file.diags, c->file.place, "this is GGUF version %u, and netc reads 2 and 3",
                   (unsigned)version);
}

bool gguf_parse(Arena *arena, const char *path, Bytes bytes, Gguf *gguf, Diags *diags,
                const Limits *limits) {
  Cursor c = {.file = file_reader_new(arena, path, diags, limits), .bytes = bytes};
  *gguf = (Gguf){.path = path, .metadata = tree_new(arena)};
  uint64_t tensor_count, key_count;
  if (!take_version(&c) || !take_number(&c, 8, &tensor_count) || !take_number(&c, 8, &key_count) ||
      !count_entries(&c, (Wide)tensor_count + key_count) ||
      !take_metadata(&c, key_count, gguf->metadata)) {
    return false;
  }
  Entry *entries = NEW_ARRAY(arena, Entry, tensor_count);
  if (!take_entries(&c, entries, tensor_count)) {
    return false;
  }
  c.file.place.part = NULL;
  return place_tensors(&c, entries, tensor_count, gguf);
}
