// A Hugging Face config.json. Its "model_type" names a family, which is a `.net` file that reads
// the other keys. Only what every family shares is read here: the type that floats are stored in.
#include "formats/document.h"
#include "formats/json.h"
#include "frontend/hugging_face/quantization/quantization.h"
#include "frontend/net/evaluator.h"
#include "support/embedded.h"

#include <string.h>

static const char family_folder[] = "hugging_face/";

static Span span_of_node(Arena *arena, const Config *config, const Tree *node) {
  return node && config->source->text ? document_span(config->source, node)
                                      : span_of_file(arena, config->source->path);
}

// The first of `folder` + `name` + ".net" in the -I folders, or null.
static const char *find_imported(const ModelRequest *request, const char *folder,
                                 const char *name) {
  for (int i = 0; i < request->import_folders.count; i++) {
    const char *root = request->import_folders.items[i];
    const char *path = string_format(request->arena, "%s%s%s%s.net", root,
                                     string_ends_with(root, "/") ? "" : "/", folder, name);
    if (file_exists(path)) {
      return path;
    }
  }
  return NULL;
}

// The name comes from a downloaded file, and must not lead out of a folder.
static bool is_plain_name(const char *name) {
  return !name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")];
}

static void fail_unknown_family(const ModelRequest *request, const Tree *type) {
  Arena *arena = request->arena;
  StringList known = {0};
  for (int i = 0; i < embedded_file_count; i++) {
    if (string_equal(path_folder(arena, embedded_files[i].path), family_folder)) {
      list_push(arena, &known, path_stem(arena, embedded_files[i].path));
    }
  }
  // A new family is often named after an older one, and further from it than a misspelling.
  const char *nearest = string_nearest(type->string, known.items, known.count);
  size_t longest = nearest ? SIZE_MAX : 2;
  for (int i = 0; i < known.count; i++) {
    size_t shared = 0;
    while (type->string[shared] && type->string[shared] == known.items[i][shared]) {
      shared++;
    }
    nearest = shared > longest ? known.items[i] : nearest;
    longest = shared > longest ? shared : longest;
  }
  const char *name = string_printable(arena, type->string);
  Diagnostic *error = diag_error(request->diags, span_of_node(arena, request->config, type),
                                 "the family '%s' is not supported; these are: %s", name,
                                 string_join(arena, known.items, known.count, ", "));
  if (nearest) {
    diag_hint(error, "the nearest is '%s'", nearest);
  }
  diag_hint(error,
            "to add it, write FOLDER/%s%s.net and pass -I FOLDER; or export the model to ONNX",
            family_folder, is_plain_name(type->string) ? name : "NAME");
}

// A file directly in an -I folder may have a family's name by chance, so it replaces none.
static const Source *find_family(const ModelRequest *request, const Tree *type, bool *embedded) {
  Arena *arena = request->arena;
  const char *name = is_plain_name(type->string) ? type->string : NULL;
  const char *path = name ? find_imported(request, family_folder, name) : NULL;
  const Source *standard =
      name ? embedded_source(arena, string_format(arena, "%s%s.net", family_folder, name)) : NULL;
  *embedded = standard && !path;
  if (*embedded) {
    return standard;
  }
  path = path || !name ? path : find_imported(request, "", name);
  if (!path) {
    fail_unknown_family(request, type);
    return NULL;
  }
  return file_read_text(arena, request->diags, request->limits, path, ENCODING_GUESSED);
}

// The newer key wins. A model of several parts may give the type only with its text model.
static const Tree *find_dtype(const Tree *root) {
  const Tree *holders[] = {root, tree_get_kind(root, "text_config", TREE_MAP)};
  for (int i = 0; i < 2 * COUNT_OF(holders); i++) {
    const Tree *dtype = tree_get(holders[i / 2], i % 2 ? "torch_dtype" : "dtype");
    if (dtype && dtype->kind != TREE_NULL) {
      return dtype;
    }
  }
  return NULL;
}

// Leaves `format` as it is if the configuration names no type.
static bool read_dtype(const ModelRequest *request, const StorageFormat **format) {
  static const struct {
    const char *name;
    DType dtype;
  } names[] = {{"float32", DTYPE_F32}, {"float", DTYPE_F32},       {"float16", DTYPE_F16},
               {"half", DTYPE_F16},    {"bfloat16", DTYPE_BF16},   {"float64", DTYPE_F64},
               {"double", DTYPE_F64},  {"float8_e4m3fn", DTYPE_F8}};
  const Tree *given = find_dtype(request->config->root);
  const char *name = !given ? "auto" : given->kind == TREE_STRING ? given->string : "";
  if (string_equal(name, "auto")) {
    return true;
  }
  name += string_starts_with(name, "torch.") ? strlen("torch.") : 0;
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (string_equal(name, names[i].name)) {
      *format = &storage_formats[names[i].dtype];
      return true;
    }
  }
  return diag_fail(request->diags, span_of_node(request->arena, request->config, given),
                   "\"%s\" must be float32, float16, bfloat16, float64 or float8_e4m3fn",
                   given->key);
}

Graph *hugging_face_build(const ModelRequest *request, const Tree *root, const Source *source) {
  StringList keys_read = {0};
  list_push(request->arena, &keys_read, "model_type");
  list_push(request->arena, &keys_read, "dtype");
  list_push(request->arena, &keys_read, "torch_dtype");
  quantization_add_keys(request->arena, root, &keys_read);
  ModelRequest family_request = *request;
  family_request.config = &(Config){root, source, keys_read};
  Span file = span_of_file(request->arena, source->path);
  const Tree *type = root->kind == TREE_MAP ? tree_get_kind(root, "model_type", TREE_STRING) : NULL;
  if (!type) {
    diag_error(request->diags, file,
               "this is not a Hugging Face config.json: it has no \"model_type\"");
    return NULL;
  }
  bool embedded = false;
  const StorageFormat *floats = NULL;
  const Source *family = find_family(&family_request, type, &embedded);
  if (!family || !read_dtype(&family_request, &floats)) {
    return NULL;
  }
  Graph *graph = net_elaborate(&family_request, family, embedded);
  if (!graph) {
    Diagnostic *error = diag_last(request->diags);
    if (!error->span.source || !string_equal(error->span.source->path, source->path)) {
      diag_see_also(error, file, "the settings come from this file");
    }
    return NULL;
  }
  graph->stored_floats = floats;
  return quantization_apply(request, root, source, graph) ? graph : NULL;
}

Graph *hugging_face_read(const ModelRequest *request, const Source *source) {
  source = source_retyped(request->arena, source);
  const Tree *root = json_read(request->arena, request->diags, source,
                               (JsonRules){.last_key_wins = true, .allows_non_finite = true});
  return root ? hugging_face_build(request, root, source) : NULL;
}

Graph *hugging_face_load(const ModelRequest *request, const Source *source) {
  Graph *graph = hugging_face_read(request, source);
  if (graph && !graph->stored_floats && has_quantised_weights(graph)) {
    graph->stored_floats = &storage_formats[QUANTISED_MODELS_FLOATS];
    diag_note(request->diags, span_of_file(request->arena, source->path),
              "it names no \"dtype\", so what is not quantised is taken to be stored as %s",
              graph->stored_floats->name);
  }
  return graph;
}
