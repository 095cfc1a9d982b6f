// minizip reads the directory and finds each member's data. The data is then used where it lies, or
// inflated from there by zlib.
//
// minizip 1.1, which Debian 12 has, ignores a member's zip64 field on 64-bit machines, and leaves
// the sizes and the offset that it holds at UINT32_MAX. NumPy writes that field from 2 GiB on.
// `read_zip64_field` and `seek` make up for it, and change nothing for a later minizip.
#include "formats/zip.h"

#include "formats/stored.h"

#include <minizip/unzip.h>

// Deflate cannot shrink data by more than BEST_COMPRESSION.
enum { ZIP64_FIELD = 1, BEST_COMPRESSION = 1032, END_RECORD_BYTES = 22 };

typedef struct {
  Bytes bytes;
  uint64_t zip64_offset; // Of the current member.
  uint64_t shift;        // What the last seek added to the offset that minizip asked for.
  char name[UINT16_MAX + 1];
  uint8_t extra[UINT16_MAX];
} Archive;

static void *open_bytes(void *archive, const void *path, int mode) {
  (void)path, (void)mode;
  Bytes bytes = ((Archive *)archive)->bytes;
  return fmemopen((void *)bytes.data, bytes.size, "r");
}

static long seek(void *context, void *stream, ZPOS64_T offset, int origin) {
  static const int whence[] = {[ZLIB_FILEFUNC_SEEK_SET] = SEEK_SET,
                               [ZLIB_FILEFUNC_SEEK_CUR] = SEEK_CUR,
                               [ZLIB_FILEFUNC_SEEK_END] = SEEK_END};
  Archive *archive = context;
  archive->shift = offset == UINT32_MAX ? archive->zip64_offset - offset : 0;
  return fseeko(stream, (off_t)(offset + archive->shift), whence[origin]);
}

// The field holds those of these numbers that outgrew 32 bits, in this order.
static void read_zip64_field(Archive *archive, unz_file_info64 *info) {
  ZPOS64_T offset = UINT32_MAX;
  ZPOS64_T *numbers[] = {&info->uncompressed_size, &info->compressed_size, &offset};
  const uint8_t *extra = archive->extra;
  for (size_t at = 0; at + 4 <= info->size_file_extra; at += 4 + read_unsigned(extra + at + 2, 2)) {
    size_t next = at + 4;
    for (int i = 0; read_unsigned(extra + at, 2) == ZIP64_FIELD && i < COUNT_OF(numbers); i++) {
      if (*numbers[i] == UINT32_MAX && next + 8 <= info->size_file_extra) {
        *numbers[i] = read_unsigned(extra + next, 8);
        next += 8;
      }
    }
  }
  archive->zip64_offset = offset;
}

static Bytes packed_data(const Archive *archive, unzFile zip, const unz_file_info64 *info) {
  uint64_t size = info->compressed_size;
  bool plausible = info->compression_method == ZIP_STORED
                       ? info->uncompressed_size == size
                       : info->compression_method == ZIP_DEFLATED &&
                             info->uncompressed_size / BEST_COMPRESSION <= size;
  if (!plausible || unzOpenCurrentFile2(zip, NULL, NULL, true) != UNZ_OK) {
    return (Bytes){0};
  }
  uint64_t start = unzGetCurrentFileZStreamPos64(zip) + archive->shift;
  unzCloseCurrentFile(zip);
  bool inside = start <= archive->bytes.size && size <= archive->bytes.size - start;
  return inside ? (Bytes){archive->bytes.data + start, size} : (Bytes){0};
}

static bool add_members(Arena *arena, Archive *archive, unzFile zip, ZipMembers *members) {
  unz_global_info64 directory;
  unzGetGlobalInfo64(zip, &directory);
  for (uint64_t i = 0; i < directory.number_entry; i++) {
    unz_file_info64 info;
    archive->zip64_offset = UINT32_MAX;
    if ((i == 0 ? unzGoToFirstFile(zip) : unzGoToNextFile(zip)) != UNZ_OK ||
        unzGetCurrentFileInfo64(zip, &info, archive->name, sizeof archive->name, archive->extra,
                                sizeof archive->extra, NULL, 0) != UNZ_OK) {
      return false;
    }
    read_zip64_field(archive, &info);
    list_push(arena, members,
              (ZipMember){.name = string_copy(arena, archive->name, info.size_filename),
                          .method = (int)info.compression_method,
                          .size = info.uncompressed_size,
                          .checksum = (uint32_t)info.crc,
                          .packed = packed_data(archive, zip, &info)});
  }
  return true;
}

static void close_zip(void *zip) {
  unzClose(zip);
}

// minizip reads zeros past the end, and would take an archive that was cut there for an empty one.
static bool has_end_record(Bytes bytes) {
  size_t tail = END_RECORD_BYTES + UINT16_MAX; // A comment may follow it.
  tail = tail < bytes.size ? tail : bytes.size;
  return tail >= END_RECORD_BYTES &&
         memmem(bytes.data + bytes.size - tail, tail - END_RECORD_BYTES + 4, "PK\5\6", 4);
}

bool zip_list(Arena *arena, Bytes bytes, ZipMembers *members) {
  if (!has_end_record(bytes)) {
    return false;
  }
  if (bytes_start_with(bytes, "PK\5\6")) {
    return true; // minizip 1.1 refuses an archive without members.
  }
  Arena *scratch = arena_child(arena);
  Archive *archive = NEW(scratch, Archive);
  archive->bytes = bytes;
  archive->zip64_offset = UINT32_MAX;
  zlib_filefunc64_def io;
  fill_fopen64_filefunc(&io);
  io.zopen64_file = open_bytes;
  io.zseek64_file = seek;
  io.opaque = archive;
  unzFile zip = unzOpen2_64("", &io);
  arena_defer(scratch, close_zip, zip);
  bool ok = zip && add_members(arena, archive, zip, members);
  arena_free(scratch);
  return ok;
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

Bytes zip_unpack(Arena *arena, const ZipMember *member, uint64_t most) {
  size_t size = most < member->size ? most : member->size;
  const uint8_t *data = member->packed.data;
  data = data && member->method == ZIP_DEFLATED ? inflate_start(arena, member->packed, size) : data;
  return (Bytes){data, data ? size : 0};
}

bool zip_verify(const ZipMember *member, Bytes unpacked) {
  return unpacked.data && unpacked.size == member->size &&
         crc32_z(0, unpacked.data, unpacked.size) == member->checksum;
}
