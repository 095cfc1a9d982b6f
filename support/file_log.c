// Only paths are kept. What they lead to is looked up at each comparison, since a file may have
// been replaced in the meantime, and a job without outputs looks up nothing.
#include "support/file_log.h"

#include "support/file.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

// A file, or for one that does not exist yet, its folder and its name there.
typedef struct {
  bool can_be_lost; // A terminal, a pipe and /dev/null cannot.
  struct stat status;
  const char *name;
} Identity;

static const char *after_links(Arena *arena, const char *path) {
  enum { MOST_LINKS = 40 };
  char target[PATH_MAX];
  for (int i = 0; i < MOST_LINKS; i++) {
    ssize_t length = readlink(path, target, sizeof target);
    if (length <= 0) {
      break;
    }
    const char *folder = *target == '/' ? "" : path_folder(arena, path);
    path = string_format(arena, "%s%.*s", folder, (int)length, target);
  }
  return path;
}

static Identity identify(Arena *arena, const char *path) {
  Identity identity = {.name = ""};
  if (stat(path, &identity.status) == 0) {
    identity.can_be_lost = S_ISREG(identity.status.st_mode);
    return identity;
  }
  path = after_links(arena, path);
  const char *folder = path_folder(arena, path);
  identity.name = path + strlen(folder);
  identity.can_be_lost = stat(*folder ? folder : ".", &identity.status) == 0;
  return identity;
}

static bool same_file(Identity a, Identity b) {
  return a.can_be_lost && b.can_be_lost && a.status.st_dev == b.status.st_dev &&
         a.status.st_ino == b.status.st_ino && string_equal(a.name, b.name);
}

static bool same_role(const char *a, const char *b) {
  return a && b ? string_equal(a, b) : a == b;
}

static bool refuse(Diags *diags, FileUse output, FileUse other, const char *verb) {
  Arena *arena = diags->arena;
  const char *what = other.role ? string_format(arena, "%s for %s", verb, other.role) : verb;
  const char *alias =
      string_equal(other.path, output.path) ? "" : string_format(arena, " as '%s'", other.path);
  Diagnostic *error =
      diag_error(diags, span_of_file(arena, output.path),
                 "%s would overwrite this file, which is %s%s", output.role, what, alias);
  diag_hint(error, "choose another name; nothing was written");
  diags->files->refused = true;
  return false;
}

static bool spares_input(Diags *diags, FileUse output, FileUse input) {
  const char *path = string_equal(input.path, "-") ? "/dev/stdin" : input.path;
  Identity identity = identify(diags->arena, path);
  bool exists = !*identity.name;
  return !exists || same_role(input.successor, output.role) ||
         !same_file(identity, identify(diags->arena, output.path)) ||
         refuse(diags, output, input, "read");
}

// What goes to a standard stream is appended to it.
static bool spares_output(Diags *diags, FileUse output, FileUse other) {
  Identity identity = identify(diags->arena, output.path);
  return !same_file(identity, identify(diags->arena, other.path)) ||
         standard_stream_on(&identity.status) >= 0 || refuse(diags, output, other, "written");
}

static FileUse kept(FileLog *log, FileUse use) {
  use.path = string_copy(log->arena, use.path, strlen(use.path));
  return use;
}

FileLog *file_log_new(Arena *arena) {
  FileLog *log = NEW(arena, FileLog);
  log->arena = arena;
  return log;
}

bool file_log_input(Diags *diags, FileUse input) {
  FileLog *log = diags->files;
  const FileUse *known = log ? map_get(&log->latest_input, input.path) : NULL;
  if (!log || (known && (!input.role || same_role(known->role, input.role)))) {
    return true;
  }
  for (int i = 0; i < log->outputs.count; i++) {
    if (!spares_input(diags, log->outputs.items[i], input)) {
      return false;
    }
  }
  input = kept(log, input);
  list_push(log->arena, &log->inputs, input);
  map_put(log->arena, &log->latest_input, input.path, COPY_ARRAY(log->arena, FileUse, &input, 1));
  return true;
}

static bool spares_all(Diags *diags, FileUse output, bool may_repeat) {
  const FileLog *log = diags->files;
  bool spares = true;
  for (int i = 0; spares && i < log->inputs.count; i++) {
    spares = spares_input(diags, output, log->inputs.items[i]);
  }
  for (int i = 0; spares && i < log->outputs.count; i++) {
    FileUse other = log->outputs.items[i];
    spares =
        (may_repeat && same_role(other.role, output.role)) || spares_output(diags, output, other);
  }
  return spares;
}

bool file_log_allows(Diags *diags, const char *path, const char *role) {
  return !diags->files || spares_all(diags, (FileUse){path, role, NULL}, true);
}

bool file_log_output(Diags *diags, const char *path, const char *role) {
  FileLog *log = diags->files;
  FileUse output = {path, role, NULL};
  if (log && !spares_all(diags, output, false)) {
    return false;
  }
  if (log) {
    list_push(log->arena, &log->outputs, kept(log, output));
  }
  return true;
}
