// The zoo: the files of stdlib/zoo/ that hold a `net` of their own name. The others there are what
// those models share.
#include "frontend/net/evaluator.h"
#include "support/embedded.h"

#include <string.h>

StringList zoo_names(Arena *arena) {
  StringList names = {0};
  for (const EmbeddedFile *file = embedded_files; file < embedded_files + embedded_file_count;
       file++) {
    const char *name = path_stem(arena, file->path);
    if (string_starts_with(file->path, "zoo/") &&
        strstr(file->text, string_format(arena, "\nnet %s(", name))) {
      list_push(arena, &names, name);
    }
  }
  return names;
}

Graph *zoo_load(const ModelRequest *request, const char *name) {
  Arena *arena = request->arena;
  const Source *source = embedded_source(arena, string_format(arena, "zoo/%s.net", name));
  if (!source) {
    diag_error(request->diags, NOWHERE, "the zoo has no model '%s'", string_printable(arena, name));
    return NULL;
  }
  return net_elaborate(request, source, true);
}
