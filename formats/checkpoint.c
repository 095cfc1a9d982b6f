// Finds the tensors that a path stands for: one file, the shards of an index, a model's folder, or
// a name in the Hugging Face cache.
#include "formats/stored.h"

#include "formats/gguf.h"
#include "formats/hub_cache.h"
#include "formats/json.h"
#include "support/map.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define INDEX_SUFFIX ".safetensors.index.json"

static bool read_one_file(Arena *arena, const char *path, TensorList *tensors, Diags *diags,
                          const Limits *limits) {
  Bytes bytes;
  if (!file_map(arena, diags, path, &bytes) || file_report_foreign(diags, path, bytes)) {
    return false;
  }
  if (gguf_starts(bytes) || path_has_extension(path, ".gguf")) {
    Gguf gguf;
    return gguf_read(arena, path, bytes, &gguf, diags, limits) &&
           gguf_tensors(arena, &gguf, tensors, diags, limits);
  }
  bool is_archive = bytes_start_with(bytes, "PK\3\4") || bytes_start_with(bytes, "PK\5\6");
  return (is_archive ? npz_parse : safetensors_parse)(arena, path, bytes, tensors, diags, limits);
}

typedef struct {
  const char *path;
  const char *tensor; // The first that the index places in it.
} Shard;

typedef LIST(Shard) ShardList;

// What it gives lives in `scratch`, but for the paths.
static bool read_index(Arena *scratch, const char *path, ShardList *shards, Diags *diags,
                       const Limits *limits) {
  Span place = span_of_file(diags->arena, path);
  const Source *source = file_read_text(diags->arena, diags, limits, path, ENCODING_GUESSED);
  const Tree *index =
      source ? json_read(scratch, diags, source, (JsonRules){.subject = "the index"}) : NULL;
  if (!index) {
    return false;
  }
  const Tree *weight_map = tree_get_kind(index, "weight_map", TREE_MAP);
  if (!weight_map) {
    return diag_fail(diags, place,
                     "this has no weight_map, so it is no index of safetensors shards");
  }
  Map seen = {0};
  for (const Tree *entry = weight_map->first; entry; entry = entry->next) {
    const char *shard = entry->kind == TREE_STRING ? entry->string : NULL;
    if (!shard || strchr(shard, '/')) {
      return diag_fail(diags, place,
                       "the shard of '%s' must be the name of a file beside the index", entry->key);
    }
    if (!map_get(&seen, shard)) {
      map_put(scratch, &seen, shard, shard);
      // With "./", a shard named "-" is not standard input.
      const char *folder = path_folder(scratch, path);
      const char *file = string_format(diags->arena, "%s%s", *folder ? folder : "./", shard);
      list_push(scratch, shards, (Shard){file, entry->key});
    }
  }
  return true;
}

static bool read_shards(Arena *arena, const char *path, TensorList *tensors, Diags *diags,
                        const Limits *limits) {
  Arena *scratch = arena_child(arena);
  ShardList shards = {0};
  bool ok = read_index(scratch, path, &shards, diags, limits);
  for (int i = 0; ok && i < shards.count; i++) {
    Shard shard = shards.items[i];
    ok = file_exists(shard.path)
             ? read_one_file(arena, shard.path, tensors, diags, limits)
             : diag_fail(diags, span_of_tensor(diags->arena, shard.path, shard.tensor),
                         "the index names this shard for it, but there is no such file");
  }
  arena_free(scratch);
  return ok;
}

// The index beside "model-00001-of-00004.safetensors", or null.
static const char *index_of_shard(Arena *arena, const char *path) {
  size_t tail = strlen("-00001-of-00004.safetensors");
  size_t length = strlen(path);
  if (length <= tail || !string_starts_with(path + length - tail + strlen("-00001"), "-of-")) {
    return NULL;
  }
  const char *index = string_format(arena, "%.*s" INDEX_SUFFIX, (int)(length - tail), path);
  return file_exists(index) ? index : NULL;
}

static void close_folder(void *folder) {
  closedir(folder);
}

static int compare_strings(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

StringList checkpoints_in(Arena *arena, const char *folder) {
  // As in transformers, one file wins over an index, which an earlier save may have left behind.
  static const char *const names[] = {"model.safetensors", "model" INDEX_SUFFIX};
  StringList found = {0};
  for (int i = 0; i < COUNT_OF(names); i++) {
    const char *path = path_join(arena, folder, names[i]);
    // A link whose file is gone counts, so that reading it reports that.
    if (lstat(path, &(struct stat){0}) == 0) {
      list_push(arena, &found, path);
      return found;
    }
  }
  Arena *scratch = arena_child(arena);
  DIR *listing = opendir(folder);
  if (listing) {
    arena_defer(scratch, close_folder, listing);
  }
  Map seen = {0};
  bool has_shards = false;
  for (const struct dirent *entry; listing && (entry = readdir(listing));) {
    has_shards = has_shards || fnmatch("model*-of-*.safetensors", entry->d_name, 0) == 0;
    // llama.cpp keeps a model's towers in a file "mmproj" beside it.
    if (entry->d_name[0] != '.' && !strstr(entry->d_name, "mmproj") &&
        path_has_extension(entry->d_name, ".gguf")) {
      const char *path = gguf_first_part(arena, path_join(arena, folder, entry->d_name));
      if (!map_get(&seen, path)) {
        map_put(scratch, &seen, path, path);
        list_push(arena, &found, path);
      }
    }
  }
  arena_free(scratch);
  if (found.count == 0 && has_shards) { // Reading their index will report that it is missing.
    list_push(arena, &found, path_join(arena, folder, "model" INDEX_SUFFIX));
  }
  if (found.count > 1) {
    qsort((void *)found.items, (size_t)found.count, sizeof *found.items, compare_strings);
  }
  return found;
}

bool checkpoints_fail_several(Diags *diags, const char *folder, StringList found) {
  return diag_fail(diags, span_of_file(diags->arena, folder),
                   "it holds %d GGUF models, so name one:\n%s", found.count,
                   string_join(diags->arena, found.items, found.count, "\n"));
}

CheckpointFile checkpoint_file(Diags *diags, const char *path) {
  Arena *arena = diags->arena;
  const char *cached = file_exists(path) ? NULL : hub_cache_find(arena, diags, path);
  path = cached ? cached : path;
  if (path_is_folder(path)) {
    StringList found = checkpoints_in(arena, path);
    path = found.count == 1 ? found.items[0] : path;
  }
  const char *index = path_has_extension(path, ".json") ? path : index_of_shard(arena, path);
  return (CheckpointFile){index ? index : path, index != NULL};
}

StringList checkpoint_parts(Arena *arena, CheckpointFile file, const Limits *limits) {
  if (!file.is_index) {
    return gguf_parts(arena, file.path);
  }
  Arena *scratch = arena_child(arena);
  ShardList shards = {0};
  // Reading a pipe here would leave nothing for the reader of the weights.
  struct stat status;
  if (stat(file.path, &status) == 0 && S_ISREG(status.st_mode)) {
    read_index(scratch, file.path, &shards, &(Diags){.arena = scratch}, limits);
  }
  StringList paths = {0};
  for (int i = 0; i < shards.count; i++) {
    if (file_exists(shards.items[i].path)) {
      list_push(arena, &paths, string_format(arena, "%s", shards.items[i].path));
    }
  }
  arena_free(scratch);
  return paths;
}

bool checkpoint_read(Arena *arena, const char *path, TensorList *tensors, Diags *diags,
                     const Limits *limits) {
  CheckpointFile file = checkpoint_file(diags, path);
  if (path_is_folder(file.path)) {
    StringList found = checkpoints_in(arena, file.path);
    return found.count > 1 ? checkpoints_fail_several(diags, file.path, found)
                           : diag_fail(diags, span_of_file(diags->arena, file.path),
                                       "it holds no model.safetensors, no index of shards and no "
                                       "GGUF file");
  }
  if (!file_exists(file.path) && hub_name_is_likely(arena, file.path)) {
    return hub_cache_fail(diags, file.path);
  }
  return (file.is_index ? read_shards : read_one_file)(arena, file.path, tensors, diags, limits);
}
