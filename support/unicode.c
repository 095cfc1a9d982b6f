// Nearly all text is ASCII, which never reaches utf8proc.
#include "support/unicode.h"

#include "support/text.h"

#include <string.h>
#include <utf8proc.h>

enum { LONGEST_SEQUENCE = 4 };

static inline Character character_at(const char *bytes, size_t available) {
  if ((uint8_t)*bytes < 0x80) {
    return (Character){*bytes, 1};
  }
  int32_t code;
  int length = (int)utf8proc_iterate((const uint8_t *)bytes, (utf8proc_ssize_t)available, &code);
  return length > 0 ? (Character){code, length} : (Character){-1, 1};
}

Character string_first_character(const char *string) {
  return character_at(string, (uint8_t)*string < 0x80 ? 1 : strnlen(string, LONGEST_SEQUENCE));
}

int utf8_sequence_length(const char *bytes, size_t available) {
  Character character = available > 0 ? character_at(bytes, available) : (Character){-1, 0};
  return character.code < 0 ? 0 : character.length;
}

size_t ascii_length(const char *bytes, size_t length) {
  size_t at = 0;
  for (uint64_t word; at + sizeof word <= length; at += sizeof word) {
    memcpy(&word, bytes + at, sizeof word);
    if (word & 0x8080808080808080U) {
      break;
    }
  }
  while (at < length && (uint8_t)bytes[at] < 0x80) {
    at++;
  }
  return at;
}

size_t utf8_valid_length(const char *bytes, size_t length) {
  size_t at = ascii_length(bytes, length);
  for (Character next; at < length && (next = character_at(bytes + at, length - at)).code >= 0;) {
    at += (size_t)next.length;
  }
  return at;
}

bool utf8_is_continuation(char byte) {
  return ((uint8_t)byte & 0xc0) == 0x80;
}

const char *string_advance(const char *string, int *room) {
  int left = *room;
  while (*string) {
    Character next = string_first_character(string);
    int width = next.length == 1 ? 1 : utf8proc_charwidth(next.code);
    if (width > left) {
      break;
    }
    left -= width;
    string += next.length;
  }
  *room = left;
  return string;
}

int string_width(const char *string) {
  const char *at = string;
  while ((signed char)*at > 0) {
    at++;
  }
  if (!*at) {
    return (int)(at - string);
  }
  int room = INT32_MAX;
  string_advance(at, &room);
  return (int)(at - string) + (INT32_MAX - room);
}

static size_t printable_length(const char *string) {
  for (const char *at = string;;) {
    while (*at >= ' ' && *at <= '~') {
      at++;
    }
    Character next = string_first_character(at);
    if (next.code < ' ' || (next.code >= 0x7f && next.code < 0xa0)) {
      return (size_t)(at - string);
    }
    at += next.length;
  }
}

const char *string_printable(Arena *arena, const char *string) {
  if (string[printable_length(string)] == '\0') {
    return string;
  }
  Text text = text_new(arena);
  while (*string) {
    size_t length = printable_length(string);
    text_add_bytes(&text, string, length);
    string += length;
    if (*string) {
      text_printf(&text, "\\x%02x", (uint8_t)*string++);
    }
  }
  return text.bytes;
}

const char *string_as_utf8(Arena *arena, const char *string) {
  size_t length = strlen(string);
  return utf8_valid_length(string, length) == length ? string : string_printable(arena, string);
}

const char *string_head(Arena *arena, const char *string, size_t most_bytes) {
  size_t length = strnlen(string, most_bytes);
  while (length > 0 && utf8_is_continuation(string[length])) {
    length--;
  }
  return string_copy(arena, string, length);
}
