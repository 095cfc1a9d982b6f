// UTF-8 text as characters, and as columns of a terminal. A byte that belongs to no valid sequence
// counts as one character and one column.
#pragma once

#include "support/arena.h"

typedef struct {
  int32_t code; // -1 for a byte that is not valid.
  int length;
} Character;

// At the end of the string, its code is 0.
Character string_first_character(const char *string);

// The length of the valid UTF-8 sequence at `bytes`, or 0.
int utf8_sequence_length(const char *bytes, size_t available);
// How many bytes at the start are valid UTF-8.
size_t utf8_valid_length(const char *bytes, size_t length);
// The bytes before the first that is not ASCII.
size_t ascii_length(const char *bytes, size_t length);
// Whether the byte can only stand inside a character.
bool utf8_is_continuation(char byte);

// East Asian scripts and emoji take two columns, and combining marks none.
int string_width(const char *string);
// Passes over as many characters as fit in `*room` columns, and takes their width from it.
const char *string_advance(const char *string, int *room);

// With control characters and invalid UTF-8 escaped, so that it is safe on a terminal.
const char *string_printable(Arena *arena, const char *string);
// The string itself if it is UTF-8, as JSON and YAML demand, else as `string_printable` gives it.
const char *string_as_utf8(Arena *arena, const char *string);
// As many whole characters from the start as fit in `most_bytes`.
const char *string_head(Arena *arena, const char *string, size_t most_bytes);
