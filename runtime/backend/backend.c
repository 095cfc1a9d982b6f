// Finds the plug-in relative to the file that holds this code, so that an installation can move.
#include "runtime/backend/backend.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

static const char PLUGIN[] = "netc-llvm.so";

// In `folder`, from that of `file`. Null if it is not there.
static const char *find_from(Arena *arena, const char *file, const char *folder) {
  char resolved[PATH_MAX];
  if (!file || !realpath(file, resolved)) {
    return NULL;
  }
  const char *path = string_format(arena, "%s%s%s", path_folder(arena, resolved), folder, PLUGIN);
  return file_exists(path) ? path : NULL;
}

// A chroot may have no /proc.
static const char *executable(void) {
  const char *link = "/proc/self/exe";
  return file_exists(link) ? link : (const char *)getauxval(AT_EXECFN);
}

static const char *find_plugin(Arena *arena) {
  // For an executable, dladdr only repeats argv[0], which may be anything.
  Dl_info self;
  bool in_library =
      dladdr(PLUGIN, &self) && self.dli_fname && strstr(self.dli_fname, "libnetc.so") != NULL;
  return in_library ? find_from(arena, self.dli_fname, "netc/")
                    : find_from(arena, executable(), "../lib/netc/");
}

// The loader names the library that it misses: "libLLVM.so.19.1: cannot open shared object file".
static void hint_package(Diagnostic *error, const char *why) {
  const char *library = strstr(why, "libLLVM");
  long version = library ? strtol(library + strcspn(library, "0123456789"), NULL, 10) : 0;
  if (version > 0) {
    diag_hint(error, "install LLVM %ld: on Debian and Ubuntu, 'sudo apt install libllvm%ld'",
              version, version);
  }
}

const Backend *backend_load(Arena *arena, Diags *diags) {
  const char *path = find_plugin(arena);
  if (!path) {
    diag_hint(diag_error(diags, NOWHERE,
                         "running a model needs the code generator, lib/netc/%s, which is missing",
                         PLUGIN),
              "install LLVM ('sudo apt install llvm-19-dev'), then build and install netc again "
              "(with pip, add --force-reinstall --no-cache-dir)");
    return NULL;
  }
  // It is never closed, because LLVM does not survive being unloaded.
  void *plugin = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  if (!plugin) {
    const char *why = string_format(arena, "%s", dlerror());
    hint_package(
        diag_error(diags, NOWHERE, "running a model needs LLVM, which did not load: %s", why), why);
    return NULL;
  }
  const Backend *backend = dlsym(plugin, BACKEND_SYMBOL);
  if (!backend || backend->plan_size != sizeof(Plan)) {
    diag_error(diags, NOWHERE, "%s belongs to another version of netc", path);
    return NULL;
  }
  return backend;
}
