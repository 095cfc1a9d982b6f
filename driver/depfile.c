#include "driver/depfile.h"

#include "support/file_log.h"

#include <string.h>

typedef enum { AS_TARGET, AS_PREREQUISITE } Position;

// What GNU make needs to take a character as it is. Null if it needs nothing.
static const char *escape_of(Arena *arena, char c, Position position) {
  switch (c) {
  case '$':
    return "$$";
  case '=': // No backslash hides it, so it must come from an expansion.
    return "$(strip =)";
  case '&': // Before a colon, it would group targets.
    return "&$(strip )";
  case ';': // It is looked for both before and after expansion.
    return "\\\\\\;";
  default:
    return strchr(position == AS_TARGET ? " \t#:*?[%" : " \t#:*?[|", c)
               ? string_format(arena, "\\%c", c)
               : NULL;
  }
}

static void add_escaped(Text *text, const char *path, Position position) {
  for (const char *c = path; *c; c++) {
    const char *escape = escape_of(text->arena, *c, position);
    text_add_bytes(text, escape ? escape : c, escape ? strlen(escape) : 1);
  }
}

// The model comes first, if it is a file.
static StringList prerequisites(Session *session, const char *model) {
  const FileLog *log = session->diags->files;
  StringList files = {0};
  Map seen = {0};
  map_put(session->arena, &seen, "-", log);
  for (int i = map_get(&log->latest_input, model) ? -1 : 0; i < log->inputs.count; i++) {
    const char *path = i < 0 ? model : log->inputs.items[i].path;
    // A count needs no external data, and its absence must not make the target always stale.
    if (!map_get(&seen, path) && file_exists(path)) {
      map_put(session->arena, &seen, path, log);
      list_push(session->arena, &files, path);
    }
  }
  return files;
}

const char *depfile_path(const Session *session) {
  const Options *options = &session->options;
  const char *target = options->output_file;
  if (options->depfile || !options->write_depfile || !target) {
    return options->depfile;
  }
  Arena *arena = session->arena;
  return string_format(arena, "%s%s.d", path_folder(arena, target), path_stem(arena, target));
}

bool depfile_write(Session *session) {
  Arena *arena = session->arena;
  const StringList *models = &session->options.models;
  const char *model = models->count > 0 ? models->items[0] : "";
  StringList files = prerequisites(session, model);
  Text text = text_new(arena);
  add_escaped(&text, session->options.output_file, AS_TARGET);
  text_add_char(&text, ':');
  for (int i = 0; i < files.count; i++) {
    if (strchr(files.items[i], '\n')) {
      return diag_fail(session->diags, span_of_file(arena, files.items[i]),
                       "a depfile cannot name a path that holds a line end");
    }
    text_add(&text, " \\\n  ");
    add_escaped(&text, files.items[i], AS_PREREQUISITE);
  }
  text_add_char(&text, '\n');
  // As with a C compiler's -MP, a deleted import then rebuilds the target instead of stopping make.
  for (int i = 0; i < files.count; i++) {
    if (!string_equal(files.items[i], model)) {
      text_add_char(&text, '\n');
      add_escaped(&text, files.items[i], AS_TARGET);
      text_add(&text, ":\n");
    }
  }
  Bytes bytes = text_bytes(&text);
  return file_write(session->diags, depfile_path(session), &bytes, 1);
}
