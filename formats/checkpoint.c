// Finds the tensors that `--weights` names: one file, the shards of an index, or a model's folder.
#include "formats/stored.h"

#include "formats/json.h"
#include "support/map.h"

#include <string.h>
#include <sys/stat.h>

#define INDEX_SUFFIX ".safetensors.index.json"

static bool read_one_file(Arena *arena, const char *path, TensorList *tensors, Diags *diags,
                          const Limits *limits) {
  Bytes bytes;
  if (!file_map(arena, diags, path, &bytes) || file_report_foreign(diags, path, bytes)) {
    return false;
  }
  bool is_archive = bytes_start_with(bytes, "PK\3\4") || bytes_start_with(bytes, "PK\5\6");
  return (is_archive ? npz_parse : safetensors_parse)(arena, path, bytes, tensors, diags, limits);
}

static bool read_shards(Arena *arena, const char *path, TensorList *tensors, Diags *diags,
                        const Limits *limits) {
  Span place = span_of_file(diags->arena, path);
  const Source *source = file_read_text(diags->arena, diags, limits, path, ENCODING_GUESSED);
  const Tree *index =
      source ? json_read(arena, diags, source, (JsonRules){.subject = "the index"}) : NULL;
  if (!index) {
    return false;
  }
  const Tree *weight_map = tree_get_kind(index, "weight_map", TREE_MAP);
  if (!weight_map) {
    return diag_fail(diags, place,
                     "this has no weight_map, so it is no index of safetensors shards");
  }
  Map shards_read = {0};
  for (const Tree *entry = weight_map->first; entry; entry = entry->next) {
    const char *shard = entry->kind == TREE_STRING ? entry->string : NULL;
    if (!shard || strchr(shard, '/')) {
      return diag_fail(diags, place,
                       "the shard of '%s' must be the name of a file beside the index", entry->key);
    }
    if (!map_get(&shards_read, shard)) {
      map_put(arena, &shards_read, shard, shard);
      // With "./", a shard named "-" is not standard input.
      const char *folder = path_folder(arena, path);
      const char *file = string_format(diags->arena, "%s%s", *folder ? folder : "./", shard);
      if (!read_one_file(arena, file, tensors, diags, limits)) {
        return false;
      }
    }
  }
  return true;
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

CheckpointFile checkpoint_file(Arena *arena, const char *path) {
  struct stat status;
  if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
    const char *index = string_format(arena, "%s/model" INDEX_SUFFIX, path);
    path = file_exists(index) ? index : string_format(arena, "%s/model.safetensors", path);
  }
  const char *index = path_has_extension(path, ".json") ? path : index_of_shard(arena, path);
  return (CheckpointFile){index ? index : path, index != NULL};
}

bool checkpoint_read(Arena *arena, const char *path, TensorList *tensors, Diags *diags,
                     const Limits *limits) {
  CheckpointFile file = checkpoint_file(diags->arena, path);
  return (file.is_index ? read_shards : read_one_file)(arena, file.path, tensors, diags, limits);
}
