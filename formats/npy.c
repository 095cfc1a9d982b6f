// NumPy's .npy: a magic string, a version, and a Python dict that describes the data after it.
//
//   {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "formats/stored.h"

#include <string.h>

#define MAGIC "\x93NUMPY"

enum { MAGIC_BYTES = 6, VERSION_BYTES = 2, DATA_ALIGNMENT = 64 };

static const char *const type_codes[DTYPE_COUNT] = {
    [DTYPE_F16] = "f2", [DTYPE_F32] = "f4", [DTYPE_F64] = "f8", [DTYPE_BOOL] = "b1",
    [DTYPE_I8] = "i1",  [DTYPE_I16] = "i2", [DTYPE_I32] = "i4", [DTYPE_I64] = "i8",
    [DTYPE_U8] = "u1",  [DTYPE_U16] = "u2", [DTYPE_U32] = "u4", [DTYPE_U64] = "u8",
};

typedef struct {
  const FileReader *reader;
  const char *next;
} Scanner;

static bool accept(Scanner *s, const char *token) {
  s->next += strspn(s->next, " \t\r\n");
  bool found = string_starts_with(s->next, token);
  s->next += found ? strlen(token) : 0;
  return found;
}

static bool fail_syntax(const Scanner *s, const char *expected) {
  return diag_fail(s->reader->diags, s->reader->place,
                   "the .npy header is damaged: expected %s at \"%.20s\"", expected, s->next);
}

static const char *scan_string(Scanner *s) {
  const char *end = accept(s, "'") || accept(s, "\"") ? strchr(s->next, s->next[-1]) : NULL;
  if (!end) {
    return NULL;
  }
  const char *string = string_copy(s->reader->arena, s->next, (size_t)(end - s->next));
  s->next = end + 1;
  return string;
}

static bool scan_descr(Scanner *s, NpyHeader *header) {
  const FileReader *reader = s->reader;
  const char *descr = scan_string(s);
  if (!descr) {
    return diag_fail(reader->diags, reader->place, "it holds records, not plain numbers");
  }
  header->big_endian = descr[0] == '>';
  const char *code = descr + (*descr && strchr("<>|=", *descr));
  for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
    if (type_codes[dtype] && string_equal(code, type_codes[dtype])) {
      header->type.dtype = (DType)dtype;
      return true;
    }
  }
  Diagnostic *error =
      *code == 'O'
          ? diag_error(reader->diags, reader->place, "it holds Python objects, not numbers")
          : diag_error(reader->diags, reader->place,
                       "its element type, '%.20s', is not one that netc reads", descr);
  diag_hint(error, "save it after .astype(numpy.float32)");
  return false;
}

static bool scan_shape(Scanner *s, NpyHeader *header) {
  const FileReader *reader = s->reader;
  LIST(Size) dims = {0};
  if (!accept(s, "(")) {
    return fail_syntax(s, "a shape");
  }
  while (!accept(s, ")")) {
    size_t digits = strspn(s->next, "0123456789");
    Wide dim;
    if (!wide_parse(string_copy(reader->arena, s->next, digits), &dim) || !wide_fits_int64(dim)) {
      return fail_syntax(s, "a size below 2^63");
    }
    s->next += digits;
    list_push(reader->arena, &dims, size_of(dim));
    accept(s, "L"); // Python 2's long integers.
    accept(s, ",");
    if (!limit_check(reader->limits, LIMIT_RANK, dims.count, reader->diags, reader->place)) {
      return false;
    }
  }
  header->type.shape = (Shape){dims.count, dims.items};
  return true;
}

static bool scan_order(Scanner *s, NpyHeader *header) {
  header->fortran_order = accept(s, "True");
  return header->fortran_order || accept(s, "False") || fail_syntax(s, "True or False");
}

static bool scan_dict(Scanner *s, NpyHeader *header) {
  static const struct {
    const char *key;
    bool (*scan)(Scanner *, NpyHeader *);
  } fields[] = {{"descr", scan_descr}, {"fortran_order", scan_order}, {"shape", scan_shape}};
  bool seen[COUNT_OF(fields)] = {0};
  if (!accept(s, "{")) {
    return fail_syntax(s, "{");
  }
  for (int n = 0; n < COUNT_OF(fields); n++) {
    const char *key = scan_string(s);
    int field = 0;
    while (key && field < COUNT_OF(fields) && !string_equal(key, fields[field].key)) {
      field++;
    }
    if (!key || field == COUNT_OF(fields) || seen[field] || !accept(s, ":")) {
      return fail_syntax(s, "each of descr, fortran_order and shape once");
    }
    seen[field] = true;
    if (!fields[field].scan(s, header)) {
      return false;
    }
    accept(s, ",");
  }
  return accept(s, "}") || fail_syntax(s, "}");
}

bool npy_parse_header(const FileReader *reader, Bytes bytes, NpyHeader *header) {
  if (!bytes_start_with(bytes, MAGIC)) {
    return diag_fail(reader->diags, reader->place, "this is not an .npy file%s",
                     bytes_start_with(bytes, "PK") ? ", but an archive such as .npz" : "");
  }
  int version = bytes.size > MAGIC_BYTES ? bytes.data[MAGIC_BYTES] : 1;
  if (version < 1 || version > 3) {
    return diag_fail(reader->diags, reader->place, "netc reads .npy versions 1 to 3, not %d",
                     version);
  }
  int length_bytes = version == 1 ? 2 : 4;
  size_t start = MAGIC_BYTES + VERSION_BYTES + (size_t)length_bytes;
  size_t length =
      bytes.size < start ? 0 : read_unsigned(bytes.data + start - length_bytes, length_bytes);
  if (!limit_check(reader->limits, LIMIT_NPY_HEADER, length, reader->diags, reader->place)) {
    return false;
  }
  if (start + length > bytes.size) {
    return diag_fail(reader->diags, reader->place, "the file is truncated within its header");
  }
  *header = (NpyHeader){.data_offset = start + length};
  Scanner scanner = {reader, string_copy(reader->arena, (const char *)bytes.data + start, length)};
  return scan_dict(&scanner, header);
}

// Where the element at a row-major position lies in Fortran's order.
static int64_t fortran_position(Shape shape, int64_t position) {
  int64_t reversed = 0;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    int64_t extent = shape_extent(shape, axis);
    reversed = reversed * extent + position % extent;
    position /= extent;
  }
  return reversed;
}

Tensor npy_tensor(Arena *arena, const NpyHeader *header, const uint8_t *data) {
  if (!header->big_endian && !header->fortran_order) {
    return (Tensor){header->type, data};
  }
  int64_t count = shape_element_count(header->type.shape);
  int width = dtype_bits(header->type.dtype) / 8;
  uint8_t *ordered = arena_alloc(arena, (size_t)count, (size_t)width);
  for (int64_t i = 0; i < count; i++) {
    int64_t from = header->fortran_order ? fortran_position(header->type.shape, i) : i;
    for (int byte = 0; byte < width; byte++) {
      ordered[i * width + byte] =
          data[from * width + (header->big_endian ? width - 1 - byte : byte)];
    }
  }
  return (Tensor){header->type, ordered};
}

bool npy_parse(Arena *arena, const char *path, Bytes bytes, Tensor *tensor, Diags *diags,
               const Limits *limits) {
  FileReader reader = file_reader_new(arena, path, diags, limits);
  NpyHeader header = {0};
  if (!npy_parse_header(&reader, bytes, &header) ||
      !check_stored_size(&reader, header.type, bytes.size - header.data_offset)) {
    return false;
  }
  *tensor = npy_tensor(arena, &header, bytes.data + header.data_offset);
  return true;
}

bool npy_read(Arena *arena, const char *path, Tensor *tensor, Diags *diags, const Limits *limits) {
  Bytes bytes;
  return file_map(arena, diags, path, &bytes) && !file_report_foreign(diags, path, bytes) &&
         npy_parse(arena, path, bytes, tensor, diags, limits);
}

bool npy_write(Arena *arena, const char *path, Tensor tensor, Diags *diags) {
  if (!type_codes[tensor.type.dtype]) { // NumPy has no bf16 and no 4-bit types.
    tensor = tensor_convert(arena, tensor, dtype_widened(tensor.type.dtype));
  }
  Shape shape = tensor.type.shape;
  Text header = text_new(arena);
  text_add_bytes(&header, MAGIC "\1\0..", MAGIC_BYTES + VERSION_BYTES + 2);
  size_t start = header.length;
  text_printf(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
              dtype_bits(tensor.type.dtype) == 8 ? '|' : '<', type_codes[tensor.type.dtype]);
  for (int axis = 0; axis < shape.rank; axis++) {
    text_printf(&header, "%s%lld", axis > 0 ? ", " : "", (long long)shape_extent(shape, axis));
  }
  text_add(&header, shape.rank == 1 ? ",), }" : "), }");
  text_repeat(&header, " ", DATA_ALIGNMENT - 1 - (int)(header.length % DATA_ALIGNMENT));
  text_add_char(&header, '\n');
  uint16_t length = (uint16_t)(header.length - start);
  memcpy(header.bytes + start - sizeof length, &length, sizeof length);
  Bytes parts[] = {text_bytes(&header), {tensor.data, tensor_bytes(tensor)}};
  return file_write(diags, path, parts, COUNT_OF(parts));
}
