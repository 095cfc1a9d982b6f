// Numbers and strings as the formats spell them.
#include "report/formats/writers.h"

#include <math.h>
#include <string.h>

const char *unicode_text(Arena *arena, const char *string) {
  size_t length = strlen(string);
  for (size_t at = 0; at < length;) {
    int step =
        (unsigned char)string[at] < 0x80 ? 1 : utf8_sequence_length(string + at, length - at);
    if (step == 0) {
      return string_printable(arena, string);
    }
    at += (size_t)step;
  }
  return string;
}

const char *integer_digits(Wide value, char buffer[static DIGITS_SIZE]) {
  char *at = buffer + DIGITS_SIZE - 1;
  *at = '\0';
  __extension__ unsigned __int128 magnitude = value;
  magnitude = value < 0 ? -magnitude : magnitude;
  for (; magnitude > UINT64_MAX; magnitude /= 10) {
    *--at = (char)('0' + (int)(magnitude % 10));
  }
  uint64_t rest = (uint64_t)magnitude; // Dividing 128 bits is a call, and far slower.
  do {
    *--at = (char)('0' + (int)(rest % 10));
    rest /= 10;
  } while (rest > 0);
  if (value < 0) {
    *--at = '-';
  }
  return at;
}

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

// The limits are where rounding reaches the next power of ten.
static const char *three_digits(Arena *arena, double number, const char *unit) {
  double magnitude = fabs(number);
  int decimals = magnitude < 9.995 ? 2 : magnitude < 99.95 ? 1 : 0;
  return string_format(arena, "%.*f %s", decimals, number, unit);
}

const char *scaled_text(Arena *arena, double number) {
  static const char *const prefixes[] = {"K", "M", "G", "T", "P", "E", "Z", "Y"};
  double scaled = number;
  for (int i = 0; i < COUNT_OF(prefixes) && fabs(number) >= 999.5; i++) {
    scaled /= 1000;
    if (fabs(scaled) < 999.5) {
      return three_digits(arena, scaled, prefixes[i]);
    }
  }
  return string_format(arena, "%.3g", number);
}

const char *duration_text(Arena *arena, double milliseconds) {
  if (fabs(milliseconds) < 0.9995) {
    return three_digits(arena, milliseconds * 1000, "µs");
  }
  if (fabs(milliseconds) < 999.5) {
    return three_digits(arena, milliseconds, "ms");
  }
  return three_digits(arena, milliseconds / 1000, "s");
}
