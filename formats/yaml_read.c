// libyaml's parser gives events, and a recursive descent of bounded depth builds the tree. JSON is
// read as the YAML that it is, which keeps integers past 64 bits exact.
#include "formats/document.h"

#include "support/map.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

enum { MAX_DEPTH = 64, KEYS_WORTH_AN_INDEX = 24 };

typedef struct {
  uint32_t begin, end;
} Range;

typedef struct {
  Tree tree;
  Range key, value;
} Placed;

typedef struct {
  Arena *arena;
  Diags *diags;
  const Source *source;
  yaml_parser_t parser;
  yaml_event_t event;
  size_t characters, bytes; // One place in the source, measured both ways.
} Reader;

static void delete_parser(void *context) {
  Reader *reader = context;
  yaml_event_delete(&reader->event);
  yaml_parser_delete(&reader->parser);
}

static bool continues_character(const Reader *reader) {
  return reader->bytes < reader->source->length &&
         utf8_is_continuation(reader->source->text[reader->bytes]);
}

// libyaml counts characters, and spans count bytes. Successive marks lie close together.
static uint32_t byte_offset(Reader *reader, yaml_mark_t mark) {
  for (; reader->characters < mark.index && reader->bytes < reader->source->length;
       reader->characters++) {
    do {
      reader->bytes++;
    } while (continues_character(reader));
  }
  for (; reader->characters > mark.index && reader->bytes > 0; reader->characters--) {
    do {
      reader->bytes--;
    } while (reader->bytes > 0 && continues_character(reader));
  }
  return (uint32_t)reader->bytes;
}

static Range event_range(Reader *reader) {
  uint32_t begin = byte_offset(reader, reader->event.start_mark);
  return (Range){begin, byte_offset(reader, reader->event.end_mark)};
}

static Span span_of(const Source *source, Range range) {
  return (Span){.source = source, .begin = range.begin, .end = range.end};
}

static bool fail(Reader *reader, const char *message) {
  return diag_fail(reader->diags, span_of(reader->source, event_range(reader)), "%s", message);
}

static bool next_event(Reader *reader) {
  yaml_event_delete(&reader->event);
  yaml_parser_t *parser = &reader->parser;
  if (yaml_parser_parse(parser, &reader->event)) {
    return true;
  }
  if (parser->error == YAML_MEMORY_ERROR) {
    arena_out_of_memory(reader->arena);
  }
  uint32_t at = parser->error == YAML_READER_ERROR ? (uint32_t)parser->problem_offset
                                                   : byte_offset(reader, parser->problem_mark);
  return diag_fail(reader->diags, span_of(reader->source, (Range){at, at}),
                   "this is not YAML or JSON: %s%s%s", parser->problem, parser->context ? " " : "",
                   parser->context ? parser->context : "");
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
  return string_copy(reader->arena, (const char *)reader->event.data.scalar.value,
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

static const Tree *earlier_entry(Arena *arena, const Tree *map, Map *index, const char *key) {
  if (map->count < KEYS_WORTH_AN_INDEX) {
    return tree_get(map, key);
  }
  for (const Tree *entry = index->count ? map->last : map->first; entry; entry = entry->next) {
    map_put(arena, index, entry->key, entry);
  }
  return map_get(index, key);
}

static bool read_key(Reader *reader, const Tree *map, Map *index, Placed *entry) {
  if (reader->event.type != YAML_SCALAR_EVENT) {
    return fail(reader, "a key must be a name");
  }
  entry->tree.key = scalar_text(reader);
  entry->key = event_range(reader);
  const Tree *earlier = earlier_entry(reader->arena, map, index, entry->tree.key);
  if (earlier) {
    Diagnostic *error = diag_error(reader->diags, span_of(reader->source, entry->key),
                                   "the key '%s' is given twice", entry->tree.key);
    diag_see_also(error, document_key_span(reader->source, earlier), "it is first given here");
    return false;
  }
  return next_event(reader);
}

static bool read_node(Reader *reader, Placed *node, int depth);

static bool read_children(Reader *reader, Tree *parent, int depth) {
  Map index = {0};
  while (next_event(reader)) {
    if (reader->event.type == YAML_MAPPING_END_EVENT ||
        reader->event.type == YAML_SEQUENCE_END_EVENT) {
      return true;
    }
    Placed *child = NEW(reader->arena, Placed);
    if ((parent->kind == TREE_MAP && !read_key(reader, parent, &index, child)) ||
        !read_node(reader, child, depth + 1)) {
      return false;
    }
    tree_append(parent, &child->tree);
  }
  return false;
}

static bool read_node(Reader *reader, Placed *node, int depth) {
  node->tree.arena = reader->arena;
  node->value = event_range(reader);
  if (reader->event.type == YAML_SCALAR_EVENT) {
    read_scalar(reader, &node->tree);
    return true;
  }
  if (reader->event.type == YAML_ALIAS_EVENT) {
    return fail(reader, "netc does not follow YAML aliases: write the value out");
  }
  if (depth == MAX_DEPTH) {
    return fail(reader,
                string_format(reader->arena, "this is nested more than %d deep", MAX_DEPTH));
  }
  node->tree.kind = reader->event.type == YAML_MAPPING_START_EVENT ? TREE_MAP : TREE_LIST;
  return read_children(reader, &node->tree, depth);
}

// A stream and its document start together, and end together.
static bool two_events(Reader *reader) {
  bool first = next_event(reader);
  return first && next_event(reader);
}

static bool read_stream(Reader *reader, Placed *root) {
  if (!two_events(reader)) {
    return false;
  }
  if (reader->event.type == YAML_STREAM_END_EVENT) {
    return true;
  }
  if (!next_event(reader) || !read_node(reader, root, 0) || !two_events(reader)) {
    return false;
  }
  return reader->event.type == YAML_STREAM_END_EVENT ||
         fail(reader, "a second document starts here, and the file may hold only one");
}

static unsigned escaped_surrogate(const char *at, unsigned first) {
  char digits[5] = {0};
  if (at[0] != '\\' || at[1] != 'u' || strspn(at + 2, "0123456789abcdefABCDEF") < 4) {
    return 0;
  }
  memcpy(digits, at + 2, 4);
  unsigned unit = (unsigned)strtoul(digits, NULL, 16);
  return unit >= first && unit < first + 0x400 ? unit : 0;
}

// JSON writers spell an emoji as two UTF-16 escapes, which is the one thing that YAML lacks.
static const char *with_surrogates_joined(Arena *arena, const Source *source, size_t *length) {
  const char *json = source->text;
  *length = source->length;
  if (source->length == 0 || json[0] != '{' || !memmem(json, source->length, "\\u", 2)) {
    return json;
  }
  json = string_copy(arena, json, source->length);
  Text yaml = text_new(arena);
  for (size_t at = 0; at < source->length;) {
    unsigned high = escaped_surrogate(json + at, 0xD800);
    unsigned low = high ? escaped_surrogate(json + at + 6, 0xDC00) : 0;
    size_t step = low ? 12 : json[at] == '\\' && at + 1 < source->length ? 2 : 1;
    if (low) {
      text_printf(&yaml, "\\U%08x", 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF));
    } else {
      text_add_bytes(&yaml, json + at, step);
    }
    at += step;
  }
  *length = yaml.length;
  return yaml.bytes;
}

Tree *document_read(Arena *arena, Diags *diags, const Source *source) {
  Arena *scratch = arena_child(arena);
  Reader *reader = NEW(scratch, Reader);
  *reader = (Reader){.arena = arena, .diags = diags, .source = source};
  arena_defer(scratch, delete_parser, reader);
  if (!yaml_parser_initialize(&reader->parser)) {
    arena_out_of_memory(arena);
  }
  size_t length;
  const char *text = with_surrogates_joined(scratch, source, &length);
  yaml_parser_set_encoding(&reader->parser, YAML_UTF8_ENCODING);
  yaml_parser_set_input_string(&reader->parser, (const unsigned char *)text, length);
  Placed *root = NEW(arena, Placed);
  root->tree.arena = arena;
  bool ok = read_stream(reader, root);
  arena_free(scratch);
  return ok ? &root->tree : NULL;
}

Span document_span(const Source *source, const Tree *node) {
  return span_of(source, ((const Placed *)node)->value);
}

Span document_key_span(const Source *source, const Tree *node) {
  return span_of(source, ((const Placed *)node)->key);
}

const char *document_scalar_text(const Source *source, const Tree *node) {
  if (node->kind == TREE_STRING) {
    return node->string;
  }
  Range range = ((const Placed *)node)->value;
  return string_copy(node->arena, source->text + range.begin, range.end - range.begin);
}
