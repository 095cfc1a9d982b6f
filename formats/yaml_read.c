// libyaml's parser gives events, and knows no types: plain scalars get theirs here.
#include "formats/document_builder.h"
#include "formats/json.h"
#include "formats/yaml.h"
#include "support/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

typedef struct {
  DocumentBuilder builder;
  yaml_parser_t parser;
  yaml_event_t event;
  size_t characters, bytes; // One place in the source, measured both ways.
} Reader;

static void delete_parser(void *context) {
  Reader *reader = context;
  yaml_event_delete(&reader->event);
  yaml_parser_delete(&reader->parser);
}

// libyaml counts characters, and spans count bytes. Successive marks lie close together.
static uint32_t byte_offset(Reader *reader, yaml_mark_t mark) {
  const Source *source = reader->builder.source;
  while (reader->characters < mark.index && reader->bytes < source->length) {
    reader->characters += !utf8_is_continuation(source->text[++reader->bytes]);
  }
  while (reader->characters > mark.index && reader->bytes > 0) {
    reader->characters -= !utf8_is_continuation(source->text[--reader->bytes]);
  }
  return (uint32_t)reader->bytes;
}

static bool next_event(Reader *reader) {
  yaml_event_delete(&reader->event);
  yaml_parser_t *parser = &reader->parser;
  if (yaml_parser_parse(parser, &reader->event)) {
    return true;
  }
  Arena *arena = reader->builder.arena;
  if (parser->error == YAML_MEMORY_ERROR) {
    arena_out_of_memory(arena);
  }
  uint32_t at = parser->error == YAML_READER_ERROR ? (uint32_t)parser->problem_offset
                                                   : byte_offset(reader, parser->problem_mark);
  return document_fail(&reader->builder, (ByteRange){at, at},
                       string_format(arena, "this is not YAML or JSON: %s%s%s", parser->problem,
                                     parser->context ? " " : "",
                                     parser->context ? parser->context : ""));
}

static bool is_one_of(const char *text, const char *a, const char *b, const char *c) {
  return string_equal(text, a) || string_equal(text, b) || string_equal(text, c);
}

static bool parse_real(const char *text, double *real) {
  const char *magnitude = text + (*text == '-' || *text == '+');
  if (is_one_of(magnitude, ".inf", ".Inf", ".INF") || is_one_of(text, ".nan", ".NaN", ".NAN")) {
    *real = magnitude[1] == 'n' || magnitude[1] == 'N' ? NAN : *text == '-' ? -INFINITY : INFINITY;
    return true;
  }
  if (text[strspn(text, "0123456789+-.eE")] != '\0') {
    return false;
  }
  char *end;
  *real = strtod(text, &end);
  return *end == '\0';
}

static const char *scalar_text(const Reader *reader) {
  return string_copy(reader->builder.arena, (const char *)reader->event.data.scalar.value,
                     reader->event.data.scalar.length);
}

static void read_scalar(const Reader *reader, Tree *tree) {
  const char *text = (const char *)reader->event.data.scalar.value;
  bool typed = reader->event.data.scalar.plain_implicit;
  if (typed && wide_parse(text, &tree->integer)) {
    tree->kind = TREE_INTEGER;
  } else if (typed && (*text == '\0' || string_equal(text, "~") ||
                       is_one_of(text, "null", "Null", "NULL"))) {
    tree->kind = TREE_NULL;
  } else if (typed && (is_one_of(text, "true", "True", "TRUE") ||
                       is_one_of(text, "false", "False", "FALSE"))) {
    tree->kind = TREE_BOOL;
    tree->truth = *text == 't' || *text == 'T';
  } else if (typed && parse_real(text, &tree->real)) {
    tree->kind = TREE_REAL;
  } else {
    tree->kind = TREE_STRING;
    tree->string = scalar_text(reader);
  }
}

static bool take_event(Reader *reader) {
  DocumentBuilder *builder = &reader->builder;
  yaml_event_type_t type = reader->event.type;
  uint32_t begin = byte_offset(reader, reader->event.start_mark);
  ByteRange range = {begin, byte_offset(reader, reader->event.end_mark)};
  if (type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT) {
    document_close(builder);
    return true;
  }
  if (document_wants_key(builder)) {
    return type == YAML_SCALAR_EVENT ? document_add_key(builder, scalar_text(reader), range)
                                     : document_fail(builder, range, "a key must be a name");
  }
  switch (type) {
  case YAML_SCALAR_EVENT:
    read_scalar(reader, document_add_value(builder, range));
    return true;
  case YAML_MAPPING_START_EVENT:
    return document_open(builder, TREE_MAP, range);
  case YAML_SEQUENCE_START_EVENT:
    return document_open(builder, TREE_LIST, range);
  case YAML_ALIAS_EVENT:
    return document_fail(builder, range, "netc does not follow YAML aliases: write the value out");
  case YAML_DOCUMENT_START_EVENT:
    return !builder->root ||
           document_fail(builder, range,
                         "a second document starts here, and the file may hold only one");
  default:
    return true;
  }
}

// JSON that was edited into YAML, say by a comment, may still spell an emoji as two UTF-16 escapes.
static Bytes with_surrogates_joined(Arena *arena, const Source *source) {
  const char *text = source->text;
  if (text[0] != '{') {
    return (Bytes){(const uint8_t *)text, source->length};
  }
  Text yaml = text_new(arena);
  for (size_t at = 0, step; at < source->length; at += step) {
    unsigned high = json_escaped_surrogate(text + at, 0xD800);
    unsigned low = high ? json_escaped_surrogate(text + at + 6, 0xDC00) : 0;
    step = low ? 12 : text[at] == '\\' && at + 1 < source->length ? 2 : 1;
    if (low) {
      text_printf(&yaml, "\\U%08x", 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF));
    } else {
      text_add_bytes(&yaml, text + at, step);
    }
  }
  return text_bytes(&yaml);
}

Tree *yaml_read(Arena *arena, Diags *diags, const Source *source, int max_depth) {
  Arena *scratch = arena_child(arena);
  Reader *reader = NEW(scratch, Reader);
  reader->builder = (DocumentBuilder){arena, diags, source, .max_depth = max_depth};
  arena_defer(scratch, delete_parser, reader);
  if (!yaml_parser_initialize(&reader->parser)) {
    arena_out_of_memory(arena);
  }
  Bytes text = with_surrogates_joined(scratch, source);
  yaml_parser_set_encoding(&reader->parser, YAML_UTF8_ENCODING);
  yaml_parser_set_input_string(&reader->parser, text.data, text.size);
  bool ok = true;
  while (ok && reader->event.type != YAML_STREAM_END_EVENT) {
    ok = next_event(reader) && take_event(reader);
  }
  if (ok && !reader->builder.root) {
    document_add_value(&reader->builder, (ByteRange){0});
  }
  Tree *root = ok ? reader->builder.root : NULL;
  arena_free(scratch);
  return root;
}
