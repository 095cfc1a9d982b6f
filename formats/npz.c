// NumPy's .npz: a ZIP archive of .npy files. Stored members are used in place. zlib inflates the
// others, and only once a member's header has been checked against its size.
#include "formats/stored.h"

#include <string.h>
#include <zlib.h>

enum {
  END_BYTES = 22,
  LOCATOR_BYTES = 20,
  END64_BYTES = 56,
  ENTRY_BYTES = 46,
  LOCAL_BYTES = 30,
  LONGEST_COMMENT = 65535,
  ZIP64_FIELD = 1,
  METHOD_STORED = 0,
  METHOD_DEFLATED = 8,
  // Deflate cannot shrink data by more than this.
  BEST_COMPRESSION = 1032,
};

typedef struct {
  const char *name;
  int method;
  uint64_t checksum, size, stored_size, offset;
} Member;

// The record at `offset`, or null unless it lies within the file and starts with the signature.
static const uint8_t *record_at(Bytes file, uint64_t offset, uint64_t size, const char *signature) {
  bool inside = offset <= file.size && size <= file.size - offset;
  return inside && memcmp(file.data + offset, signature, strlen(signature)) == 0
             ? file.data + offset
             : NULL;
}

static bool fail_damaged(const FileReader *reader, const char *part) {
  return diag_fail(reader->diags, reader->place, "the archive is truncated or damaged in %s", part);
}

static bool find_directory(Bytes file, uint64_t *offset, uint64_t *count) {
  for (uint64_t back = END_BYTES; back <= file.size && back <= END_BYTES + LONGEST_COMMENT;
       back++) {
    const uint8_t *end = record_at(file, file.size - back, END_BYTES, "PK\5\6");
    if (!end) {
      continue;
    }
    const uint8_t *locator =
        record_at(file, file.size - back - LOCATOR_BYTES, LOCATOR_BYTES, "PK\6\7");
    const uint8_t *end64 =
        locator ? record_at(file, read_unsigned(locator + 8, 8), END64_BYTES, "PK\6\6") : NULL;
    *count = end64 ? read_unsigned(end64 + 32, 8) : read_unsigned(end + 10, 2);
    *offset = end64 ? read_unsigned(end64 + 48, 8) : read_unsigned(end + 16, 4);
    return true;
  }
  return false;
}

// Numbers that outgrew 32 bits stand in an extra field, in this order.
static void read_zip64_field(Bytes extra, Member *member) {
  uint64_t *numbers[] = {&member->size, &member->stored_size, &member->offset};
  for (size_t at = 0; at + 4 <= extra.size; at += 4 + read_unsigned(extra.data + at + 2, 2)) {
    size_t next = at + 4;
    for (int i = 0; read_unsigned(extra.data + at, 2) == ZIP64_FIELD && i < COUNT_OF(numbers);
         i++) {
      if (*numbers[i] == UINT32_MAX && next + 8 <= extra.size) {
        *numbers[i] = read_unsigned(extra.data + next, 8);
        next += 8;
      }
    }
  }
}

static bool read_entry(Arena *arena, Bytes file, uint64_t *offset, Member *member) {
  const uint8_t *entry = record_at(file, *offset, ENTRY_BYTES, "PK\1\2");
  size_t name_bytes = entry ? read_unsigned(entry + 28, 2) : 0;
  size_t extra_bytes = entry ? read_unsigned(entry + 30, 2) : 0;
  if (!entry || !record_at(file, *offset, ENTRY_BYTES + name_bytes + extra_bytes, "")) {
    return false;
  }
  *member = (Member){.name = string_copy(arena, (const char *)entry + ENTRY_BYTES, name_bytes),
                     .method = (int)read_unsigned(entry + 10, 2),
                     .checksum = read_unsigned(entry + 16, 4),
                     .stored_size = read_unsigned(entry + 20, 4),
                     .size = read_unsigned(entry + 24, 4),
                     .offset = read_unsigned(entry + 42, 4)};
  read_zip64_field((Bytes){entry + ENTRY_BYTES + name_bytes, extra_bytes}, member);
  *offset += ENTRY_BYTES + name_bytes + extra_bytes + read_unsigned(entry + 32, 2);
  return true;
}

static uInt at_most_one_call(size_t bytes) {
  return bytes < (1U << 30) ? (uInt)bytes : 1U << 30;
}

// The first `size` bytes that the data inflates to, or null.
static const uint8_t *inflate_start(Arena *arena, Bytes packed, size_t size) {
  uint8_t *out = arena_alloc(arena, size, 1);
  z_stream stream = {.next_in = (Bytef *)packed.data, .next_out = out};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) {
    arena_out_of_memory(arena);
  }
  for (int status = Z_OK; status == Z_OK && stream.total_out < size;) {
    stream.avail_in = at_most_one_call(packed.size - stream.total_in);
    stream.avail_out = at_most_one_call(size - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  bool complete = stream.total_out == size;
  inflateEnd(&stream);
  return complete ? out : NULL;
}

// The member's first bytes.
static Bytes unpack(Arena *arena, const Member *member, const uint8_t *stored, uint64_t size) {
  size = size < member->size ? size : member->size;
  if (member->method == METHOD_STORED) {
    return (Bytes){stored, size};
  }
  const uint8_t *data = inflate_start(arena, (Bytes){stored, member->stored_size}, size);
  return (Bytes){data, data ? size : 0};
}

static const uint8_t *member_data(Bytes file, const Member *member) {
  const uint8_t *local = record_at(file, member->offset, LOCAL_BYTES, "PK\3\4");
  if (!local) {
    return NULL;
  }
  uint64_t start =
      member->offset + LOCAL_BYTES + read_unsigned(local + 26, 2) + read_unsigned(local + 28, 2);
  bool plausible = member->method == METHOD_STORED
                       ? member->size == member->stored_size
                       : member->size / BEST_COMPRESSION <= member->stored_size;
  return plausible ? record_at(file, start, member->stored_size, "") : NULL;
}

// `unpacked` adds up the members' sizes: they may overlap, so the file's own size bounds nothing.
static bool read_member(const FileReader *reader, Bytes file, const Member *member, Wide *unpacked,
                        Tensor *tensor) {
  enum { BEFORE_HEADER = 12 };
  if (member->method != METHOD_STORED && member->method != METHOD_DEFLATED) {
    return diag_fail(reader->diags, reader->place,
                     "it is compressed by method %d, and netc reads only deflate", member->method);
  }
  const uint8_t *stored = member_data(file, member);
  Bytes start = {0};
  if (stored) {
    start = unpack(reader->arena, member, stored,
                   (uint64_t)reader->limits->value[LIMIT_NPY_HEADER] + BEFORE_HEADER);
  }
  if (!start.data) {
    return fail_damaged(reader, "its data");
  }
  NpyHeader header = {0};
  *unpacked += member->size;
  if (!npy_parse_header(reader, start, &header) ||
      !check_stored_size(reader, header.type, member->size - header.data_offset) ||
      !limit_check(reader->limits, LIMIT_MEMORY, *unpacked, reader->diags, reader->place)) {
    return false;
  }
  Bytes whole =
      start.size == member->size ? start : unpack(reader->arena, member, stored, member->size);
  if (!whole.data || crc32_z(0, whole.data, whole.size) != member->checksum) {
    return fail_damaged(reader, "its data");
  }
  *tensor = npy_tensor(reader->arena, &header, whole.data + header.data_offset);
  return true;
}

bool npz_parse(Arena *arena, const char *path, Bytes bytes, TensorList *tensors, Diags *diags,
               const Limits *limits) {
  Limits resolved = *limits;
  resolved.value[LIMIT_MEMORY] = limit_value(limits, LIMIT_MEMORY);
  FileReader reader = file_reader_new(arena, path, diags, &resolved);
  uint64_t offset;
  uint64_t count;
  if (!find_directory(bytes, &offset, &count)) {
    return fail_damaged(&reader, "its directory");
  }
  Wide unpacked = 0;
  for (uint64_t i = 0; i < count; i++) {
    Member member;
    if (!read_entry(arena, bytes, &offset, &member)) {
      return fail_damaged(&reader, "its directory");
    }
    // Archivers add folders and files of their own.
    if (!path_has_extension(member.name, ".npy") || string_starts_with(member.name, "__MACOSX/")) {
      continue;
    }
    NamedTensor named = {.name =
                             string_copy(arena, member.name, strlen(member.name) - strlen(".npy"))};
    FileReader within = file_reader_for(&reader, named.name);
    if (!read_member(&within, bytes, &member, &unpacked, &named.tensor)) {
      return false;
    }
    list_push(arena, tensors, named);
  }
  return true;
}
