#include "support/file.h"

#include "support/file_log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// A stream has no size to check beforehand, and one such as /dev/zero has no end.
#define LONGEST_STREAM ((size_t)1 << 31)

bool file_fail(Diags *diags, const char *path, const char *action) {
  const char *reason = strerror(errno);
  return diag_fail(diags, span_of_file(diags->arena, path), "cannot %s: %s", action, reason);
}

typedef struct {
  int descriptor;
  Bytes mapping;
  const char *path;
  struct stat status;
} OpenFile;

static void close_descriptor(OpenFile *file) {
  if (file->descriptor >= 0) {
    close(file->descriptor);
    file->descriptor = -1;
  }
}

static void release_file(void *resource) {
  OpenFile *file = resource;
  close_descriptor(file);
  if (file->mapping.size > 0) {
    munmap((void *)file->mapping.data, file->mapping.size);
  }
}

// Stops soon after `most` bytes.
static bool read_stream(Arena *arena, int descriptor, size_t most, Bytes *bytes) {
  Text text = text_new(arena);
  char chunk[1 << 16];
  while (text.length <= most) {
    ssize_t count = read(descriptor, chunk, sizeof chunk);
    if (count == 0) {
      break;
    }
    if (count < 0 && errno != EINTR) {
      return false;
    }
    text_add_bytes(&text, chunk, count < 0 ? 0 : (size_t)count);
  }
  *bytes = (Bytes){(const uint8_t *)text.bytes, text.length};
  return true;
}

static bool map_descriptor(Arena *arena, OpenFile *file, size_t longest_stream, Bytes *bytes) {
  if (file->descriptor < 0 || fstat(file->descriptor, &file->status) != 0) {
    return false;
  }
  size_t size = (size_t)file->status.st_size;
  if (!S_ISREG(file->status.st_mode) || size == 0) {
    return read_stream(arena, file->descriptor, longest_stream, bytes);
  }
  void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
  if (data == MAP_FAILED) {
    return false;
  }
  *bytes = file->mapping = (Bytes){data, size};
  return true;
}

static bool map_path(Arena *arena, Diags *diags, const char *path, size_t longest_stream,
                     Bytes *bytes) {
  if (!file_log_input(diags, (FileUse){.path = path})) {
    return false;
  }
  OpenFile *file = NEW(arena, OpenFile);
  file->path = string_copy(arena, path, strlen(path));
  file->descriptor = string_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
  int open_error = errno;
  arena_defer(arena, release_file, file);
  errno = open_error;
  bool ok = map_descriptor(arena, file, longest_stream, bytes) || file_fail(diags, path, "read it");
  close_descriptor(file);
  return ok;
}

bool file_map(Arena *arena, Diags *diags, const char *path, Bytes *bytes) {
  return map_path(arena, diags, path, LONGEST_STREAM, bytes);
}

static bool maps_bytes(const void *resource, const void *context) {
  Bytes mapping = ((const OpenFile *)resource)->mapping;
  const Bytes *bytes = context;
  uintptr_t offset = (uintptr_t)bytes->data - (uintptr_t)mapping.data;
  return offset < mapping.size && bytes->size <= mapping.size - offset;
}

void file_drop_pages(const Arena *arena, Bytes bytes) {
  if (arena_find(arena, release_file, maps_bytes, &bytes)) {
    size_t into_page = (uintptr_t)bytes.data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((void *)(bytes.data - into_page), into_page + bytes.size, MADV_DONTNEED);
  }
}

// A file that was removed, or replaced by another, lives on in its mapping.
bool file_still_holds(const Arena *arena, Diags *diags, Bytes bytes) {
  const OpenFile *file = arena_find(arena, release_file, maps_bytes, &bytes);
  struct stat now;
  if (!file || stat(file->path, &now) != 0 || now.st_dev != file->status.st_dev ||
      now.st_ino != file->status.st_ino || now.st_size >= file->status.st_size) {
    return true;
  }
  return diag_fail(diags, span_of_file(diags->arena, string_format(diags->arena, "%s", file->path)),
                   "this file shrank from %zu to %zu bytes while netc was using it",
                   file->mapping.size, (size_t)now.st_size);
}

const Source *file_read_text(Arena *arena, Diags *diags, const Limits *limits, const char *path,
                             Encoding encoding) {
  Bytes bytes = {0};
  Span place = span_of_file(arena, path);
  if (!map_path(arena, diags, path, (size_t)limits->value[LIMIT_SOURCE_BYTES], &bytes) ||
      file_report_foreign(diags, path, bytes) ||
      !limit_check(limits, LIMIT_SOURCE_BYTES, bytes.size, diags, place)) {
    return NULL;
  }
  return source_decode(arena, diags, place.source->path, bytes, encoding);
}

bool path_is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_exists(const char *path) {
  return access(path, F_OK) == 0;
}

static const char *base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *path_folder(Arena *arena, const char *path) {
  return string_copy(arena, path, (size_t)(base_name(path) - path));
}

const char *path_join(Arena *arena, const char *folder, const char *name) {
  bool needs_slash = *folder && !string_ends_with(folder, "/");
  return string_format(arena, "%s%s%s", folder, needs_slash ? "/" : "", name);
}

const char *path_stem(Arena *arena, const char *path) {
  const char *name = base_name(path);
  const char *dot = strrchr(name, '.');
  return dot && dot > name ? string_copy(arena, name, (size_t)(dot - name)) : name;
}

bool path_has_extension(const char *path, const char *extension) {
  size_t length = strlen(path);
  size_t extension_length = strlen(extension);
  return length >= extension_length && strcasecmp(path + length - extension_length, extension) == 0;
}
