#include "support/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

Text text_new(Arena *arena) {
  enum { FIRST_CAPACITY = 48 };
  return (Text){arena, NEW_ARRAY(arena, char, FIRST_CAPACITY), 0, FIRST_CAPACITY};
}

static void reserve(Text *text, size_t more) {
  size_t needed = text->length + more + 1;
  if (needed > text->capacity) {
    size_t capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
    text->bytes = memcpy(NEW_ARRAY(text->arena, char, capacity), text->bytes, text->length);
    text->capacity = capacity;
  }
}

void text_add_bytes(Text *text, const void *bytes, size_t length) {
  reserve(text, length);
  if (length > 0) {
    memcpy(text->bytes + text->length, bytes, length);
  }
  text->length += length;
  text->bytes[text->length] = 0;
}

void text_add(Text *text, const char *string) {
  text_add_bytes(text, string, strlen(string));
}

void text_add_char(Text *text, char c) {
  text_add_bytes(text, &c, 1);
}

void text_repeat(Text *text, const char *string, int times) {
  size_t length = strlen(string);
  if (length != 1) {
    for (int i = 0; i < times; i++) {
      text_add_bytes(text, string, length);
    }
  } else if (times > 0) {
    reserve(text, (size_t)times);
    memset(text->bytes + text->length, *string, (size_t)times);
    text->length += (size_t)times;
    text->bytes[text->length] = 0;
  }
}

static void text_vprintf(Text *text, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  size_t room = text->capacity - text->length;
  int length = vsnprintf(text->bytes + text->length, room, format, arguments);
  if (length < 0) {
    arena_out_of_memory(text->arena);
  }
  if ((size_t)length >= room) {
    reserve(text, (size_t)length);
    length = vsnprintf(text->bytes + text->length, (size_t)length + 1, format, again);
  }
  va_end(again);
  text->length += (size_t)length;
}

void text_printf(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_vprintf(text, format, arguments);
  va_end(arguments);
}

char *string_vformat(Arena *arena, const char *format, va_list arguments) {
  Text text = text_new(arena);
  text_vprintf(&text, format, arguments);
  return text.bytes;
}

char *string_format(Arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *string = string_vformat(arena, format, arguments);
  va_end(arguments);
  return string;
}

char *string_copy(Arena *arena, const char *bytes, size_t length) {
  char *copy = NEW_ARRAY(arena, char, length + 1);
  return length > 0 ? memcpy(copy, bytes, length) : copy;
}

char *string_join(Arena *arena, const char *const *strings, int count, const char *separator) {
  Text text = text_new(arena);
  for (int i = 0; i < count; i++) {
    text_add(&text, i > 0 ? separator : "");
    text_add(&text, strings[i]);
  }
  return text.bytes;
}

char *string_join_some(Arena *arena, const char *const *strings, int count) {
  enum { SHOWN = 5 };
  char *first = string_join(arena, strings, count < SHOWN ? count : SHOWN, ", ");
  return count > SHOWN ? string_format(arena, "%s and %d more", first, count - SHOWN) : first;
}

bool string_equal(const char *a, const char *b) {
  return strcmp(a, b) == 0;
}

bool string_starts_with(const char *string, const char *prefix) {
  return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool string_ends_with(const char *string, const char *suffix) {
  size_t length = strlen(string);
  size_t suffix_length = strlen(suffix);
  return length >= suffix_length && string_equal(string + length - suffix_length, suffix);
}

enum { LONGEST_COMPARED_WORD = 64 };

static bool same_letter(char a, char b) {
  return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static int smaller(int a, int b) {
  return a < b ? a : b;
}

// Insertions, deletions, substitutions and swaps of neighbours, ignoring case.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
  int cost[LONGEST_COMPARED_WORD + 1][LONGEST_COMPARED_WORD + 1] = {{0}};
  for (int i = 0; i <= a_length; i++) {
    for (int j = 0; j <= b_length; j++) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      int best = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
      best = smaller(best, smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1])) {
        best = smaller(best, cost[i - 2][j - 2] + 1);
      }
      cost[i][j] = best;
    }
  }
  return cost[a_length][b_length];
}

const char *string_nearest(const char *word, const char *const *candidates, int count) {
  int length = (int)strnlen(word, LONGEST_COMPARED_WORD);
  const char *nearest = NULL;
  int shortest = (length + 1) / 3 + 1;
  for (int i = 0; i < count; i++) {
    int other_length = (int)strnlen(candidates[i], LONGEST_COMPARED_WORD);
    int distance = edit_distance(word, length, candidates[i], other_length);
    if (distance < shortest) {
      shortest = distance;
      nearest = candidates[i];
    }
  }
  return nearest;
}
