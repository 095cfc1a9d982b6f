// Reading and writing whole files.
#pragma once

#include "support/limits.h"

#include <string.h>
#include <sys/stat.h>

typedef struct {
  const uint8_t *data;
  size_t size;
} Bytes;

static inline Bytes text_bytes(const Text *text) {
  return (Bytes){(const uint8_t *)text->bytes, text->length};
}

static inline Bytes string_bytes(const char *string) {
  return (Bytes){(const uint8_t *)string, strlen(string)};
}

bool bytes_start_with(Bytes bytes, const char *prefix);

// Maps a file for as long as the arena lives, so that only the pages that are touched are read.
// Pipes are read instead, and "-" is standard input.
bool file_map(Arena *arena, Diags *diags, const char *path, Bytes *bytes);

// If the bytes lie in a file that this arena or an ancestor has mapped, they stop counting as the
// process's memory until they are next read.
void file_drop_pages(const Arena *arena, Bytes bytes);

// Likewise, false after an error if that file has since shrunk. Reading them could raise SIGBUS.
bool file_still_holds(const Arena *arena, Diags *diags, Bytes bytes);

typedef enum {
  ENCODING_UTF8, // Every new reader takes this.
  // Also UTF-16, and Windows-1252 for bytes that are not UTF-8. It is only for the kinds of file
  // that netc 0.1 read so, which must still open.
  ENCODING_GUESSED,
} Encoding;

// These give UTF-8 without a byte order mark, or null after an error.
const Source *file_read_text(Arena *arena, Diags *diags, const Limits *limits, const char *path,
                             Encoding encoding);
const Source *source_decode(Arena *arena, Diags *diags, const char *path, Bytes bytes,
                            Encoding encoding);
// YAML or JSON with plain spaces and quotes for tabs, non-breaking spaces and curly quotes. Like
// ENCODING_GUESSED, it is not for new readers.
const Source *source_retyped(Arena *arena, const Source *source);

// True, with an error that says what the file is and how to get a usable one, if it is a Git LFS
// pointer, a pickle or another format that netc does not read.
bool file_report_foreign(Diags *diags, const char *path, Bytes bytes);

// Writes the parts one after another, whole or not at all. An interrupt leaves nothing behind.
bool file_write(Diags *diags, const char *path, const Bytes *parts, int part_count);

// False, with the reason in errno, unless all of it was written.
bool descriptor_write(int descriptor, Bytes bytes);

// The standard stream that is open on this file, as for /dev/stdout, or -1.
int standard_stream_on(const struct stat *file);
// Records "cannot ACTION", with the reason in errno, and gives false.
bool file_fail(Diags *diags, const char *path, const char *action);

bool file_exists(const char *path);
bool path_is_folder(const char *path);

// "" for a bare name, else it ends in a slash.
const char *path_folder(Arena *arena, const char *path);
const char *path_join(Arena *arena, const char *folder, const char *name);
// Without folder and extension.
const char *path_stem(Arena *arena, const char *path);
// `extension` includes its dot. Case is ignored.
bool path_has_extension(const char *path, const char *extension);
