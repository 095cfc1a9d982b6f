#include "formats/stored.h"

FileReader file_reader_new(Arena *arena, const char *path, Diags *diags, const Limits *limits) {
  return (FileReader){arena, diags, limits, span_of_file(diags->arena, path)};
}

static const char *tensor_part(Arena *arena, const char *name) {
  return string_format(arena, "tensor '%s'", string_head(arena, name, 200));
}

Span span_of_tensor(Arena *arena, const char *path, const char *name) {
  Span span = span_of_file(arena, path);
  span.part = tensor_part(arena, name);
  return span;
}

FileReader file_reader_for(const FileReader *reader, const char *tensor_name) {
  FileReader within = *reader;
  within.place.part = tensor_part(reader->diags->arena, tensor_name);
  return within;
}

Type type_unknown(Arena *arena, const char *name, Shape shape, int64_t bytes) {
  StorageFormat *format = NEW(arena, StorageFormat);
  *format = (StorageFormat){.name = name, .kind = KIND_UNSIGNED, .tensor_bytes = bytes};
  return (Type){DTYPE_U8, shape, format};
}

uint64_t read_unsigned(const uint8_t *bytes, int width) {
  uint64_t value = 0;
  for (int i = width - 1; i >= 0; i--) {
    value = value << 8 | bytes[i];
  }
  return value;
}

bool check_stored_size(const FileReader *reader, Type type, uint64_t available) {
  Arena *arena = reader->arena;
  Wide needed = type_bytes(&(Calc){.arena = arena}, type).value;
  return needed == available ||
         diag_fail(reader->diags, reader->place, "%s takes %s bytes, but the file has %s for it%s",
                   type_text(arena, type), wide_grouped_text(arena, needed),
                   wide_grouped_text(arena, available),
                   needed > available ? ": is it truncated?" : "");
}
