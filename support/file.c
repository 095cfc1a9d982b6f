#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// A stream has no size to check beforehand, and one such as /dev/zero has no end.
#define LONGEST_STREAM ((size_t)1 << 31)

static bool fail_with_errno(Diags *diags, const char *path, const char *action) {
  const char *reason = strerror(errno);
  return diag_fail(diags, span_of_file(diags->arena, path), "cannot %s: %s", action, reason);
}

typedef struct {
  int descriptor;
  Bytes mapping;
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
  struct stat status;
  if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) {
    return false;
  }
  if (!S_ISREG(status.st_mode) || status.st_size == 0) {
    return read_stream(arena, file->descriptor, longest_stream, bytes);
  }
  void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
  if (data == MAP_FAILED) {
    return false;
  }
  *bytes = file->mapping = (Bytes){data, (size_t)status.st_size};
  return true;
}

static bool map_path(Arena *arena, Diags *diags, const char *path, size_t longest_stream,
                     Bytes *bytes) {
  OpenFile *file = NEW(arena, OpenFile);
  file->descriptor = string_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
  int open_error = errno;
  arena_defer(arena, release_file, file);
  errno = open_error;
  bool ok =
      map_descriptor(arena, file, longest_stream, bytes) || fail_with_errno(diags, path, "read it");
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
  if (arena_holds(arena, release_file, maps_bytes, &bytes)) {
    size_t into_page = (uintptr_t)bytes.data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((void *)(bytes.data - into_page), into_page + bytes.size, MADV_DONTNEED);
  }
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

bool descriptor_write(int descriptor, Bytes bytes) {
  while (bytes.size > 0) {
    ssize_t count = write(descriptor, bytes.data, bytes.size);
    if (count < 0 && errno != EINTR) {
      return false;
    }
    if (count > 0) {
      bytes = (Bytes){bytes.data + count, bytes.size - (size_t)count};
    }
  }
  return true;
}

// Leaves the reason for a failure in errno.
static bool write_and_close(int descriptor, const Bytes *parts, int part_count) {
  if (descriptor < 0) {
    return false;
  }
  for (int i = 0; i < part_count; i++) {
    if (!descriptor_write(descriptor, parts[i])) {
      int reason = errno;
      close(descriptor);
      errno = reason;
      return false;
    }
  }
  return close(descriptor) == 0;
}

// Writes beside the file and then renames, so that no reader ever sees a part of it.
static bool replace_file(Arena *arena, const char *path, const struct stat *old, const Bytes *parts,
                         int part_count) {
  const char *draft =
      string_format(arena, "%s.netc-%d.tmp", path_folder(arena, path), (int)gettid());
  unlink(draft);
  int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor >= 0 && old) {
    fchmod(descriptor, old->st_mode & 0777);
  }
  if (write_and_close(descriptor, parts, part_count) && rename(draft, path) == 0) {
    return true;
  }
  int reason = errno;
  unlink(draft);
  errno = reason;
  return false;
}

// The standard stream that is open on this file, as for /dev/stdout, or -1.
static int standard_stream_on(const struct stat *file) {
  for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
    struct stat status;
    if (fstat(stream, &status) == 0 && status.st_dev == file->st_dev &&
        status.st_ino == file->st_ino) {
      return stream;
    }
  }
  return -1;
}

bool file_write(Diags *diags, const char *path, const Bytes *parts, int part_count) {
  struct stat old;
  bool ok;
  if (stat(path, &old) != 0) {
    ok = replace_file(diags->arena, path, NULL, parts, part_count);
  } else if (standard_stream_on(&old) >= 0) {
    ok = write_and_close(dup(standard_stream_on(&old)), parts, part_count);
  } else if (S_ISREG(old.st_mode)) {
    // Through a link, the file that it names is replaced.
    char *resolved = realpath(path, NULL);
    arena_defer(diags->arena, free, resolved);
    ok = replace_file(diags->arena, resolved ? resolved : path, &old, parts, part_count);
  } else {
    ok = write_and_close(open(path, O_WRONLY | O_CLOEXEC), parts, part_count);
  }
  return ok || fail_with_errno(diags, path, "write it");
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
