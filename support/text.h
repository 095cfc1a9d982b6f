// Strings in an arena.
#pragma once

#include "support/unicode.h"

#include <stdarg.h>

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

// A growing run of bytes that always ends in a zero. Start one with `text_new`.
typedef struct {
  Arena *arena;
  char *bytes;
  size_t length, capacity;
} Text;

Text text_new(Arena *arena);
void text_add(Text *text, const char *string);
void text_add_bytes(Text *text, const void *bytes, size_t length);
void text_add_char(Text *text, char c);
void text_repeat(Text *text, const char *string, int times);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2);

char *string_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
char *string_vformat(Arena *arena, const char *format, va_list arguments);
char *string_copy(Arena *arena, const char *bytes, size_t length);
char *string_join(Arena *arena, const char *const *strings, int count, const char *separator);
// The first few of a list that may be long: "a, b, c, d, e and 12 more".
char *string_join_some(Arena *arena, const char *const *strings, int count);

bool string_equal(const char *a, const char *b);
bool string_starts_with(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);

// The candidate that `word` most likely misspells, or null.
const char *string_nearest(const char *word, const char *const *candidates, int count);
