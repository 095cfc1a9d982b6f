// CACHE/models--OWNER--NAME/refs/main holds a commit, and snapshots/COMMIT/ has that commit's
// files.
#include "formats/hub_cache.h"

#include "support/file.h"

#include <stdlib.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// In the order in which huggingface_hub looks.
static const char *cache_folder(Arena *arena) {
  static const struct {
    const char *variable, *below;
  } places[] = {{"HF_HUB_CACHE", ""},
                {"HUGGINGFACE_HUB_CACHE", ""},
                {"HF_HOME", "/hub"},
                {"XDG_CACHE_HOME", "/huggingface/hub"}};
  const char *home = getenv("HOME"), *folder = "~/.cache/huggingface/hub";
  for (int i = COUNT_OF(places) - 1; i >= 0; i--) {
    const char *value = getenv(places[i].variable);
    folder = value && *value ? string_format(arena, "%s%s", value, places[i].below) : folder;
  }
  return home && string_starts_with(folder, "~/") ? string_format(arena, "%s%s", home, folder + 1)
                                                  : folder;
}

// The length of the owner's or the model's name at the start.
static size_t word_length(const char *text) {
  return *text == '.' || *text == '-' ? 0 : strspn(text, LETTERS_AND_DIGITS "_.-");
}

// A few old models have no owner.
static bool is_name(const char *name) {
  size_t owner = word_length(name);
  const char *model = owner > 0 && name[owner] == '/' ? name + owner + 1 : name;
  return *model && !model[word_length(model)];
}

const char *hub_cache_find(Arena *arena, Diags *diags, const char *name) {
  if (!is_name(name)) {
    return NULL;
  }
  const char *slash = strchr(name, '/');
  const char *folder = string_format(arena, "%s/models--%.*s%s%s", cache_folder(arena),
                                     slash ? (int)(slash - name) : 0, name, slash ? "--" : "",
                                     slash ? slash + 1 : name);
  const char *reference = string_format(arena, "%s/refs/main", folder);
  Bytes bytes = {0};
  if (!file_exists(reference) || !file_map(arena, diags, reference, &bytes) || bytes.size == 0) {
    return NULL;
  }
  enum { LONGEST_COMMIT = 64 };
  char *commit = string_copy(arena, (const char *)bytes.data,
                             bytes.size < LONGEST_COMMIT ? bytes.size : LONGEST_COMMIT);
  commit[strspn(commit, LETTERS_AND_DIGITS)] = '\0';
  const char *snapshot = string_format(arena, "%s/snapshots/%s", folder, commit);
  return *commit && path_is_folder(snapshot) ? snapshot : NULL;
}

bool hub_name_is_likely(Arena *arena, const char *name) {
  static const char *const extensions[] = {".net", ".onnx", ".json", ".gguf", ".safetensors",
                                           ".npz", ".npy",  ".yaml", ".yml",  ".tflite"};
  for (int i = 0; i < COUNT_OF(extensions); i++) {
    if (path_has_extension(name, extensions[i])) {
      return false;
    }
  }
  return is_name(name) && strchr(name, '/') && !path_is_folder(path_folder(arena, name));
}

bool hub_cache_fail(Diags *diags, const char *name) {
  Diagnostic *error =
      diag_error(diags, NOWHERE, "'%s' is neither a file nor a model in the Hugging Face cache, %s",
                 name, cache_folder(diags->arena));
  diag_hint(error, "netc never downloads; fetch the model with: hf download %s", name);
  diag_hint(error, "to count it, this is enough: hf download %s config.json", name);
  return false;
}
