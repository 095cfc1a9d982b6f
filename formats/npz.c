// NumPy's .npz: a ZIP archive of .npy files. A member is inflated only once its header has been
// checked against its size.
#include "formats/stored.h"
#include "formats/zip.h"

static bool fail_damaged(const FileReader *reader, const char *part) {
  return diag_fail(reader->diags, reader->place, "the archive is truncated or damaged in %s", part);
}

// `unpacked` adds up the members' sizes: they may overlap, so the file's own size bounds nothing.
static bool read_member(const FileReader *reader, const ZipMember *member, Wide *unpacked,
                        Tensor *tensor) {
  enum { BEFORE_HEADER = 12 };
  if (member->method != ZIP_STORED && member->method != ZIP_DEFLATED) {
    return diag_fail(reader->diags, reader->place,
                     "it is compressed by method %d, and netc reads only deflate", member->method);
  }
  Bytes start = zip_unpack(reader->arena, member,
                           (uint64_t)reader->limits->value[LIMIT_NPY_HEADER] + BEFORE_HEADER);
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
      start.size == member->size ? start : zip_unpack(reader->arena, member, member->size);
  if (!zip_verify(member, whole)) {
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
  ZipMembers members = {0};
  if (!zip_list(arena, bytes, &members)) {
    return fail_damaged(&reader, "its directory");
  }
  Wide unpacked = 0;
  for (int i = 0; i < members.count; i++) {
    ZipMember member = members.items[i];
    // Archivers add folders and files of their own.
    if (!path_has_extension(member.name, ".npy") || string_starts_with(member.name, "__MACOSX/")) {
      continue;
    }
    NamedTensor named = {.name =
                             string_copy(arena, member.name, strlen(member.name) - strlen(".npy")),
                         .file = path};
    FileReader within = file_reader_for(&reader, named.name);
    if (!read_member(&within, &member, &unpacked, &named.tensor)) {
      return false;
    }
    list_push(arena, tensors, named);
  }
  return true;
}
