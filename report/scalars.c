// Numbers and strings as the formats spell them.
#include "report/formats/writers.h"

#include <string.h>

const char *figure_text(Arena *arena, const Tree *figure) {
  if (figure && figure->kind == TREE_INTEGER) {
    return wide_grouped_text(arena, figure->integer);
  }
  return tree_text(arena, figure);
}

const char *dims_text(Arena *arena, const Tree *shape) {
  if (!shape || shape->kind != TREE_LIST) {
    return tree_text(arena, shape);
  }
  if (shape->count == 0) {
    return "scalar";
  }
  Text text = text_new(arena);
  for (const Tree *dim = shape->first; dim; dim = dim->next) {
    const char *size = tree_text(arena, dim);
    bool compound = shape->count > 1 && strpbrk(size, "+-*/%");
    text_add(&text, compound ? string_format(arena, "(%s)", size) : size);
    text_add(&text, dim->next ? "×" : "");
  }
  return text.bytes;
}

const char *settings_text(Arena *arena, const Tree *settings) {
  Text text = text_new(arena);
  for (const Tree *setting = tree_first(settings); setting; setting = setting->next) {
    text_printf(&text, "%s=%s%s", setting->key, tree_text(arena, setting),
                setting->next ? ", " : "");
  }
  return text.bytes;
}

const char *share_text(Arena *arena, double part, double whole) {
  if (whole == 0) {
    return "";
  }
  return part > 0 && part / whole < 0.0005 ? "<0.1%"
                                           : string_format(arena, "%.1f%%", 100 * part / whole);
}
