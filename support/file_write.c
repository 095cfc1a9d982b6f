// A file is written as a draft in its folder and then renamed, so that no reader sees a part of it.
// The draft has no name until it is whole, and while it has one, this thread holds signals back. So
// no handler is needed to clean up.
#include "support/file.h"

#include "support/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
  const Bytes *parts;
  int part_count;
  const struct stat *old; // Of the file that is replaced, or null.
} Contents;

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

// Here and below, the reason for a failure is left in errno.
static bool fill(int descriptor, Contents contents) {
  bool ok = descriptor >= 0;
  if (ok && contents.old) {
    fchmod(descriptor, contents.old->st_mode & 0777);
  }
  for (int i = 0; ok && i < contents.part_count; i++) {
    ok = descriptor_write(descriptor, contents.parts[i]);
  }
  return ok;
}

static bool close_after(bool ok, int descriptor) {
  int reason = errno;
  bool closed = descriptor >= 0 && close(descriptor) == 0;
  errno = ok ? errno : reason;
  return ok && closed;
}

static bool fill_and_close(int descriptor, Contents contents) {
  return close_after(fill(descriptor, contents), descriptor);
}

static bool give_name(int descriptor, const char *name) {
  char link[64];
  (void)snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

static bool replace_file(Arena *arena, const char *path, Contents contents) {
  const char *folder = path_folder(arena, path);
  const char *draft = string_format(arena, "%s.netc-%d.tmp", folder, (int)gettid());
  int unnamed = open(*folder ? folder : ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (unnamed >= 0 && !fill(unnamed, contents)) {
    return close_after(false, unnamed);
  }
  sigset_t before = signals_hold();
  unlink(draft);
  // Some file systems, such as NFS, have no unnamed files. There an interrupt waits for the write.
  bool ok = (unnamed >= 0 && close_after(give_name(unnamed, draft), unnamed)) ||
            fill_and_close(open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), contents);
  ok = ok && rename(draft, path) == 0;
  int reason = errno;
  if (!ok) {
    unlink(draft);
  }
  signals_restore(&before);
  errno = reason;
  return ok;
}

int standard_stream_on(const struct stat *file) {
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
  Contents contents = {parts, part_count, NULL};
  struct stat old;
  bool ok;
  if (stat(path, &old) != 0) {
    ok = replace_file(diags->arena, path, contents);
  } else if (standard_stream_on(&old) >= 0) {
    ok = fill_and_close(dup(standard_stream_on(&old)), contents);
  } else if (S_ISREG(old.st_mode)) {
    // Through a link, the file that it names is replaced.
    char *resolved = realpath(path, NULL);
    arena_defer(diags->arena, free, resolved);
    contents.old = &old;
    ok = replace_file(diags->arena, resolved ? resolved : path, contents);
  } else {
    ok = fill_and_close(open(path, O_WRONLY | O_CLOEXEC), contents);
  }
  return ok || file_fail(diags, path, "write it");
}
