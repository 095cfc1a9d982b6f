// YAJL parses. It hands over a number as text, which keeps integers past 64 bits exact, and it
// tells where each token ends.
#include "formats/document_builder.h"
#include "formats/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

enum { DEFAULT_MAX_DEPTH = 2048 };

typedef struct {
  DocumentBuilder builder;
  const char *subject;
  yajl_handle parser;
  size_t last_end; // Of a token.
} Reader;

static ByteRange token_range(Reader *reader) {
  const Source *source = reader->builder.source;
  size_t begin = reader->last_end + strspn(source->text + reader->last_end, " \t\r\n\f\v,:");
  size_t end = yajl_get_bytes_consumed(reader->parser);
  reader->last_end = end > begin ? end : source->length; // A number that only the end closes.
  return (ByteRange){(uint32_t)begin, (uint32_t)reader->last_end};
}

static bool fail(const Reader *reader, ByteRange range, const char *reason) {
  return document_fail(
      &reader->builder, range,
      string_format(reader->builder.arena, "%s is not valid JSON: %s", reader->subject, reason));
}

static Tree *add_scalar(Reader *reader, TreeKind kind) {
  Tree *scalar = document_add_value(&reader->builder, token_range(reader));
  scalar->kind = kind;
  return scalar;
}

static int on_null(void *reader) {
  add_scalar(reader, TREE_NULL);
  return true;
}

static int on_boolean(void *reader, int truth) {
  add_scalar(reader, TREE_BOOL)->truth = truth;
  return true;
}

static size_t non_finite_length(const char *at) {
  return string_starts_with(at, "Infinity") ? strlen("Infinity")
         : string_starts_with(at, "NaN")    ? strlen("NaN")
                                            : 0;
}

// YAJL knows no such words, so it gets a copy with digits in their places.
static const char *with_finite_numbers(Arena *arena, const Source *source) {
  if (!strstr(source->text, "Infinity") && !strstr(source->text, "NaN")) {
    return source->text;
  }
  char *text = string_copy(arena, source->text, source->length);
  bool in_string = false;
  for (size_t at = 0; at < source->length; at += in_string && text[at] == '\\' ? 2 : 1) {
    in_string ^= text[at] == '"';
    size_t length = in_string ? 0 : non_finite_length(text + at);
    if (length && at > 0 && strchr(" \t\r\n:,[-", text[at - 1]) &&
        strchr(" \t\r\n,]}", text[at + length])) {
      memset(text + at, '1', length);
    }
  }
  return text;
}

static int on_number(void *context, const char *digits, size_t length) {
  Reader *reader = context;
  const char *text = string_copy(reader->builder.arena, digits, length);
  Tree *number = add_scalar(reader, TREE_INTEGER);
  const char *written = reader->builder.source->text + ((DocumentNode *)number)->value.begin;
  if (non_finite_length(written + (*written == '-'))) {
    number->kind = TREE_REAL;
    number->real = strtod(written, NULL);
    return true;
  }
  if (wide_parse(text, &number->integer)) {
    return true;
  }
  number->kind = TREE_REAL;
  number->real = strtod(text, NULL);
  return isfinite(number->real) ||
         fail(reader, ((DocumentNode *)number)->value, "the number is too large");
}

unsigned json_escaped_surrogate(const char *at, unsigned first) {
  if (at[0] != '\\' || at[1] != 'u' || strspn(at + 2, "0123456789abcdefABCDEF") < 4) {
    return 0;
  }
  unsigned unit = (unsigned)strtoul((char[]){at[2], at[3], at[4], at[5], '\0'}, NULL, 16);
  return unit >= first && unit < first + 0x400 ? unit : 0;
}

// YAJL lets the first half of a pair stand alone, and then drops the character after it.
static bool has_half_a_pair(const char *text, ByteRange string) {
  if (!memchr(text + string.begin, '\\', string.end - string.begin)) {
    return false;
  }
  for (uint32_t at = string.begin; at < string.end; at += text[at] == '\\' ? 2 : 1) {
    if (json_escaped_surrogate(text + at, 0xD800) &&
        !json_escaped_surrogate(text + at + 6, 0xDC00)) {
      return true;
    }
  }
  return false;
}

static int on_string(void *context, const unsigned char *bytes, size_t length) {
  Reader *reader = context;
  const char *string = string_copy(reader->builder.arena, (const char *)bytes, length);
  ByteRange range = token_range(reader);
  if (utf8_valid_length(string, strlen(string)) < length ||
      has_half_a_pair(reader->builder.source->text, range)) {
    return fail(reader, range, "the string holds a NUL, or is not Unicode");
  }
  if (document_wants_key(&reader->builder)) {
    return document_add_key(&reader->builder, string, range);
  }
  Tree *value = document_add_value(&reader->builder, range);
  value->kind = TREE_STRING;
  value->string = string;
  return true;
}

static int on_map(void *reader) {
  return document_open(&((Reader *)reader)->builder, TREE_MAP, token_range(reader));
}

static int on_list(void *reader) {
  return document_open(&((Reader *)reader)->builder, TREE_LIST, token_range(reader));
}

static int on_end(void *reader) {
  token_range(reader);
  document_close(&((Reader *)reader)->builder);
  return true;
}

// YAJL checks no allocation, so it gets an arena's. A block starts with its size.
static void *reallocate(void *arena, void *old, size_t size) {
  size_t *block = arena_alloc(arena, 1, sizeof(size_t) + size);
  size_t kept = old ? ((size_t *)old)[-1] : 0;
  *block = size;
  return old ? memcpy(block + 1, old, kept < size ? kept : size) : block + 1;
}

static void *allocate(void *arena, size_t size) {
  return reallocate(arena, NULL, size);
}

static void release(void *arena, void *block) {
  (void)arena, (void)block;
}

// YAJL's text is "lexical error: invalid char in json text.\n".
static void report_syntax_error(Reader *reader, size_t at) {
  const char *text = (const char *)yajl_get_error(reader->parser, false, NULL, 0);
  const char *reason = strchr(text, ':') ? strchr(text, ':') + 2 : text;
  size_t length = strcspn(reason, "\n");
  length -= length > 0 && reason[length - 1] == '.';
  fail(reader, (ByteRange){(uint32_t)at, (uint32_t)at},
       string_copy(reader->builder.arena, reason, length));
}

Tree *json_read(Arena *arena, Diags *diags, const Source *source, JsonRules rules) {
  static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                           .yajl_boolean = on_boolean,
                                           .yajl_number = on_number,
                                           .yajl_string = on_string,
                                           .yajl_map_key = on_string,
                                           .yajl_start_map = on_map,
                                           .yajl_end_map = on_end,
                                           .yajl_start_array = on_list,
                                           .yajl_end_array = on_end};
  Reader reader = {.builder = {arena, diags, source,
                               rules.max_depth ? rules.max_depth : DEFAULT_MAX_DEPTH,
                               .last_key_wins = rules.last_key_wins},
                   .subject = rules.subject ? rules.subject : "this"};
  Arena *scratch = arena_child(arena);
  reader.parser =
      yajl_alloc(&callbacks, &(yajl_alloc_funcs){allocate, reallocate, release, scratch}, &reader);
  const char *text = rules.allows_non_finite ? with_finite_numbers(scratch, source) : source->text;
  yajl_status status = yajl_parse(reader.parser, (const uint8_t *)text, source->length);
  size_t reached = yajl_get_bytes_consumed(reader.parser);
  status = status == yajl_status_ok ? yajl_complete_parse(reader.parser) : status;
  if (status == yajl_status_error) {
    report_syntax_error(&reader, reached > 0 ? reached - 1 : 0);
  }
  arena_free(scratch);
  // YAJL overlooks a string that starts after the document and never ends.
  size_t end = reader.last_end + strspn(source->text + reader.last_end, " \t\r\n\f\v");
  if (status == yajl_status_ok && end < source->length) {
    fail(&reader, (ByteRange){(uint32_t)end, (uint32_t)end}, "trailing garbage");
  }
  return status == yajl_status_ok && end == source->length ? reader.builder.root : NULL;
}
