// `--diff OLD NEW`. Each side is a saved report, or a model that is counted now under the options.
#include "report/checks/diff.h"
#include "driver/modes/cost.h"
#include "formats/document.h"

#include <string.h>
#include <sys/stat.h>

// No `.net` text starts with a brace, or has a line like the first of a YAML report.
static bool looks_like_report(const void *text, size_t length) {
  static const char key[] = "\nschema:";
  Bytes head = {text, length < 4096 ? length : 4096};
  return bytes_start_with(head, "{") || bytes_start_with(head, key + 1) ||
         (length > 0 && memmem(head.data, head.size, key, strlen(key)));
}

static bool is_named_like_report(const char *path) {
  return path_has_extension(path, ".json") || path_has_extension(path, ".yaml") ||
         path_has_extension(path, ".yml");
}

// As in `<(git show main:cost.yaml)`. A pipe has no telling name, and can be read only once.
static bool is_pipe(const char *path) {
  struct stat status;
  return string_equal(path, "-") || (stat(path, &status) == 0 && S_ISFIFO(status.st_mode));
}

static bool file_holds_report(Session *session, const char *path) {
  Diags ignored = {.arena = session->arena}; // Loading it as a model will say what is wrong.
  Bytes bytes;
  return is_named_like_report(path) || (file_map(session->arena, &ignored, path, &bytes) &&
                                        looks_like_report(bytes.data, bytes.size));
}

// Gives either a saved report or a model; neither after an error.
static const Graph *load_side(Session *session, const char *path, const Tree **saved) {
  if (!is_pipe(path) && !file_holds_report(session, path)) {
    return session_load(session, path, (DefineList){0});
  }
  const Source *source = session_read(session, path);
  if (!source) {
    return NULL;
  }
  ModelRequest request = session_request(session);
  if (!is_named_like_report(path) && !looks_like_report(source->text, source->length)) {
    return net_load(&request, source);
  }
  const Tree *document = document_read(session->arena, session->diags, source);
  if (tree_get(document, "model_type")) {
    return hugging_face_load(&request, source);
  }
  *saved = document && saved_report_check(source, document, session->diags) ? document : NULL;
  return NULL;
}

static Status read_side(Session *session, const CostOptions *options, const char *path,
                        const Tree **report) {
  *report = NULL;
  const Graph *model = load_side(session, path, report);
  if (*report) {
    return STATUS_OK;
  }
  Tree *counted = tree_new(session->arena);
  *report = counted;
  return cost_of_model(session, options, model, counted);
}

static Status check_growth(Session *session, Tree *diff, const Tree *old, const Tree *new) {
  const DefineList *limits = &session->options.max_increases;
  Tree *list = limits->count > 0 ? tree_add_list(diff, "max_increase") : NULL;
  Status status = STATUS_OK;
  for (int i = 0; i < limits->count; i++) {
    GrowthVerdict verdict = diff_check_growth(list, old, new, limits->items[i].name,
                                              limits->items[i].value, session->diags);
    if (verdict == GROWTH_BAD_LIMIT) {
      return STATUS_BAD_USAGE;
    }
    status = verdict == GROWTH_ALLOWED ? status : STATUS_CHECK_FAILED;
  }
  return status;
}

Status mode_diff(Session *session) {
  const char *const *paths = session->options.models.items;
  const Tree *sides[2];
  CostOptions options;
  Status status = cost_options_read(session, &options);
  for (int i = 0; i < COUNT_OF(sides) && status == STATUS_OK; i++) {
    status = read_side(session, &options, paths[i], &sides[i]);
  }
  if (status != STATUS_OK) {
    return status;
  }
  tree_add_integer(session->report, "schema", REPORT_SCHEMA);
  Tree *diff = tree_add_map(session->report, "diff");
  tree_add_string(diff, "old", paths[0]);
  tree_add_string(diff, "new", paths[1]);
  diff_reports(diff, sides[0], sides[1], session->diags);
  return check_growth(session, diff, sides[0], sides[1]);
}
