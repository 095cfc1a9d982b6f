// YAML through libyaml's emitter, laid out like the JSON. libyaml knows syntax but no types, so it
// is decided here which strings need quotes to stay strings: all but plain words.
//
// The emitter allocates and analyses every scalar, which is half the time of a huge report. So a
// very long run of rows that hold nothing but plain words and integers is copied out directly, as
// the same bytes.
#include "report/formats/writers.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

enum { MANY_ROWS = 1000, LONGEST_DIRECT_ROW = 2048, LONGEST_SIMPLE_KEY = 128 };

typedef struct {
  yaml_emitter_t emitter;
  Arena *arena;
} Yaml;

static int append(void *out, unsigned char *bytes, size_t length) {
  text_add_bytes(out, bytes, length);
  return 1;
}

static void delete_emitter(void *emitter) {
  yaml_emitter_delete(emitter);
}

// The events are well-formed and their text is UTF-8, so only memory can fail.
static void emit(Yaml *yaml, int initialized, yaml_event_t *event) {
  if (!initialized || !yaml_emitter_emit(&yaml->emitter, event)) {
    arena_out_of_memory(yaml->arena);
  }
}

static void emit_scalar(Yaml *yaml, const char *text, yaml_scalar_style_t style) {
  yaml_event_t event;
  emit(yaml,
       yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text,
                                    (int)strlen(text), 1, 1, style),
       &event);
}

static bool is_reserved(const char *word) {
  static const char *const reserved[] = {"y",   "n",    "no",    "on",  "yes", "off",
                                         "nan", "true", "false", "inf", "null"};
  for (int i = 0; i < COUNT_OF(reserved); i++) {
    if ((word[0] | 0x20) == reserved[i][0] && strcasecmp(word, reserved[i]) == 0) {
      return true;
    }
  }
  return false;
}

// 0 if the string is not a plain word.
static size_t plain_word_length(const char *string) {
  size_t length = 0;
  for (char c; (c = string[length]) != '\0'; length++) {
    bool letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
    if (!letter && (length == 0 || !(c == '_' || (c >= '-' && c <= '9')))) { // - . / and digits
      return 0;
    }
  }
  return length <= strlen("false") && is_reserved(string) ? 0 : length;
}

static void emit_string(Yaml *yaml, const char *string) {
  if (plain_word_length(string) > 0) {
    emit_scalar(yaml, string, YAML_PLAIN_SCALAR_STYLE);
  } else {
    emit_scalar(yaml, string_as_utf8(yaml->arena, string), YAML_DOUBLE_QUOTED_SCALAR_STYLE);
  }
}

static void emit_leaf(Yaml *yaml, const Tree *tree) {
  char buffer[WIDE_DIGITS_SIZE];
  if (tree->kind == TREE_STRING) {
    emit_string(yaml, tree->string);
  } else if (tree->kind == TREE_INTEGER) {
    emit_scalar(yaml, wide_digits(tree->integer, buffer), YAML_PLAIN_SCALAR_STYLE);
  } else if (tree->kind == TREE_REAL && !isfinite(tree->real)) {
    const char *infinity = tree->real > 0 ? ".inf" : "-.inf";
    emit_scalar(yaml, isnan(tree->real) ? ".nan" : infinity, YAML_PLAIN_SCALAR_STYLE);
  } else {
    emit_scalar(yaml, tree_text(yaml->arena, tree), YAML_PLAIN_SCALAR_STYLE);
  }
}

// `depth` is negative once the rest goes on one line.
static void emit_value(Yaml *yaml, const Tree *tree, int depth) {
  if (!tree_is_branch(tree)) {
    emit_leaf(yaml, tree);
    return;
  }
  bool spread = depth >= 0 && branch_spreads(tree, depth);
  bool is_map = tree->kind == TREE_MAP;
  yaml_event_t event;
  if (is_map) {
    yaml_mapping_style_t style = spread ? YAML_BLOCK_MAPPING_STYLE : YAML_FLOW_MAPPING_STYLE;
    emit(yaml, yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, style), &event);
  } else {
    yaml_sequence_style_t style = spread ? YAML_BLOCK_SEQUENCE_STYLE : YAML_FLOW_SEQUENCE_STYLE;
    emit(yaml, yaml_sequence_start_event_initialize(&event, NULL, NULL, 1, style), &event);
  }
  for (const Tree *child = tree->first; child; child = child->next) {
    if (is_map) {
      emit_string(yaml, child->key);
    }
    emit_value(yaml, child, spread ? depth + 1 : -1);
  }
  emit(yaml,
       is_map ? yaml_mapping_end_event_initialize(&event)
              : yaml_sequence_end_event_initialize(&event),
       &event);
}

// Writes entries of the report from `first` up to `end`, as a document without markers.
static void emit_entries(const Tree *first, const Tree *end, Text *out) {
  if (first == end) {
    return;
  }
  Arena *arena = arena_child(out->arena);
  Yaml *yaml = NEW(arena, Yaml);
  yaml->arena = arena;
  arena_defer(arena, delete_emitter, &yaml->emitter);
  if (!yaml_emitter_initialize(&yaml->emitter)) {
    arena_out_of_memory(arena);
  }
  yaml_emitter_set_output(&yaml->emitter, append, out);
  yaml_emitter_set_unicode(&yaml->emitter, 1);
  yaml_emitter_set_width(&yaml->emitter, -1);

  yaml_event_t event;
  emit(yaml, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING), &event);
  emit(yaml, yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1), &event);
  emit(yaml, yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE),
       &event);
  for (const Tree *entry = first; entry != end; entry = entry->next) {
    emit_string(yaml, entry->key);
    emit_value(yaml, entry, 1);
  }
  emit(yaml, yaml_mapping_end_event_initialize(&event), &event);
  emit(yaml, yaml_document_end_event_initialize(&event, 1), &event);
  emit(yaml, yaml_stream_end_event_initialize(&event), &event);
  arena_free(arena);
}

typedef struct {
  char bytes[LONGEST_DIRECT_ROW];
  size_t length;
} Line;

// These give false for what must go through the emitter.

static inline bool line_add(Line *line, const char *text, size_t length) {
  if (length == 0 || length > sizeof line->bytes - line->length) {
    return false;
  }
  memcpy(line->bytes + line->length, text, length);
  line->length += length;
  return true;
}

static bool line_add_entry(Line *line, const Tree *tree) {
  size_t key_length = tree->key ? plain_word_length(tree->key) : 0;
  if (tree->key && !(key_length <= LONGEST_SIMPLE_KEY && line_add(line, tree->key, key_length) &&
                     line_add(line, ": ", 2))) {
    return false;
  }
  if (tree->kind == TREE_INTEGER) {
    char buffer[WIDE_DIGITS_SIZE];
    const char *digits = wide_digits(tree->integer, buffer);
    return line_add(line, digits, (size_t)(buffer + WIDE_DIGITS_SIZE - 1 - digits));
  }
  if (tree->kind == TREE_STRING) {
    return line_add(line, tree->string, plain_word_length(tree->string));
  }
  if (!tree_is_branch(tree)) {
    const char *text = tree_text(tree->arena, tree);
    return (tree->kind != TREE_REAL || isfinite(tree->real)) && line_add(line, text, strlen(text));
  }
  bool ok = line_add(line, tree->kind == TREE_MAP ? "{" : "[", 1);
  for (const Tree *child = tree->first; child && ok; child = child->next) {
    ok = line_add_entry(line, child) && (!child->next || line_add(line, ", ", 2));
  }
  return ok && line_add(line, tree->kind == TREE_MAP ? "}" : "]", 1);
}

static bool copy_rows(const Tree *rows, Text *out) {
  size_t start = out->length;
  text_printf(out, "%s:\n", rows->key);
  bool ok = plain_word_length(rows->key) > 0 && branch_spreads(rows, 1);
  Line line;
  for (const Tree *row = rows->first; row && ok; row = row->next) {
    line.length = 0;
    ok = row->kind == TREE_MAP && !branch_spreads(row, 2) &&
         line_add(&line, row->key ? "  " : "- ", 2) && line_add_entry(&line, row) &&
         line_add(&line, "\n", 1);
    text_add_bytes(out, line.bytes, line.length);
  }
  out->length = ok ? out->length : start;
  return ok;
}

void write_yaml(const Tree *report, Text *out) {
  const Tree *pending = report->first;
  for (const Tree *entry = report->first; entry; entry = entry->next) {
    if (entry->count >= MANY_ROWS) {
      emit_entries(pending, entry, out);
      pending = copy_rows(entry, out) ? entry->next : entry;
    }
  }
  emit_entries(pending, NULL, out);
}
