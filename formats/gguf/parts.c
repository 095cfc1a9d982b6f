// A split model is the files NAME-00001-of-0000N.gguf and so on. The first has the metadata, and
// each says which part it is.
#include "formats/gguf.h"

#include "formats/stored.h"
#include "support/map.h"

#include <fnmatch.h>
#include <stdlib.h>

#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define ENDING "00001-of-00001.gguf"

static bool is_numbered(const char *path) {
  return fnmatch("*-" FIVE_DIGITS "-of-" FIVE_DIGITS ".gguf", path, 0) == 0;
}

static const char *part_path(Arena *arena, const char *path, int number) {
  int start = (int)(strlen(path) - strlen(ENDING));
  return string_format(arena, "%.*s%05d%s", start, path, number, path + start + strlen("00001"));
}

const char *gguf_first_part(Arena *arena, const char *path) {
  return is_numbered(path) ? part_path(arena, path, 1) : path;
}

StringList gguf_parts(Arena *arena, const char *path) {
  StringList parts = {0};
  long count = is_numbered(path) ? strtol(strrchr(path, '-') + 1, NULL, 10) : 0;
  for (int number = 1; number <= count; number++) {
    const char *part = part_path(arena, path, number);
    if (file_exists(part)) {
      list_push(arena, &parts, part);
    }
  }
  return parts;
}

static bool read_part(const FileReader *reader, const char *path, int number, int count,
                      Gguf *part) {
  Diags *diags = reader->diags;
  Span place = span_of_file(diags->arena, path);
  if (!file_exists(path)) {
    return diag_fail(diags, place, "this file is missing, and is part %d of the model's %d", number,
                     count);
  }
  Bytes bytes;
  if (!file_map(reader->arena, diags, path, &bytes) || file_report_foreign(diags, path, bytes) ||
      !gguf_parse(reader->arena, path, bytes, part, diags, reader->limits)) {
    return false;
  }
  return (tree_get_integer(part->metadata, "split.no") == number - 1 &&
          tree_get_integer(part->metadata, "split.count") == count) ||
         diag_fail(diags, place, "its header does not say that it is part %d of %d", number, count);
}

static bool join_parts(const FileReader *reader, const char *path, int count, Gguf *whole) {
  Diags *diags = reader->diags;
  Map files = {0}; // By the names of their tensors.
  for (int number = 1; number <= count; number++) {
    Gguf part = {0};
    if (!read_part(reader, part_path(diags->arena, path, number), number, count, &part)) {
      return false;
    }
    if (number == 1) {
      *whole = (Gguf){.path = path, .metadata = part.metadata};
    }
    for (int i = 0; i < part.tensors.count; i++) {
      NamedTensor named = part.tensors.items[i];
      const char *other = map_get(&files, named.name);
      if (other) {
        return diag_fail(diags, span_of_tensor(diags->arena, part.path, named.name),
                         "%s has it too", other);
      }
      map_put(reader->arena, &files, named.name, part.path);
      list_push(reader->arena, &whole->tensors, named);
    }
    if (!limit_check(reader->limits, LIMIT_GGUF_ENTRIES, whole->tensors.count, diags,
                     reader->place)) {
      return false;
    }
  }
  Wide expected = tree_get_integer(whole->metadata, "split.tensors.count");
  return expected == whole->tensors.count ||
         diag_fail(diags, reader->place, "the parts hold %d tensors, but should hold %s",
                   whole->tensors.count, wide_text(reader->arena, expected));
}

bool gguf_read(Arena *arena, const char *path, Bytes bytes, Gguf *gguf, Diags *diags,
               const Limits *limits) {
  enum { MOST_PARTS = 99999 };
  if (!gguf_parse(arena, path, bytes, gguf, diags, limits)) {
    return false;
  }
  Wide count = tree_get_integer(gguf->metadata, "split.count");
  if (count <= 1) {
    return true;
  }
  FileReader reader = file_reader_new(arena, path, diags, limits);
  if (!is_numbered(path) || count > MOST_PARTS) {
    return diag_fail(diags, reader.place,
                     "this is one of %s parts, and the others can be found only under names like "
                     "model-00001-of-00002.gguf",
                     wide_text(arena, count));
  }
  return join_parts(&reader, path, (int)count, gguf);
}
