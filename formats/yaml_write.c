// libyaml's emitter knows syntax but no types, so it is decided here which strings need quotes to
// stay strings: all but plain words.
#include "formats/yaml.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

typedef struct {
  yaml_emitter_t emitter;
  Arena *arena;
  BlockStyleRule *block_style;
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

static bool is_plain_word(const char *string) {
  size_t length = 0;
  for (char c; (c = string[length]) != '\0'; length++) {
    bool letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
    if (!letter && (length == 0 || !(c == '_' || (c >= '-' && c <= '9')))) { // - . / and digits
      return false;
    }
  }
  return length > strlen("false") || (length > 0 && !is_reserved(string));
}

static void emit_string(Yaml *yaml, const char *string) {
  if (is_plain_word(string)) {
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
  bool block = tree->count > 0 && (depth == 0 || (depth > 0 && yaml->block_style(tree, depth)));
  bool is_map = tree->kind == TREE_MAP;
  yaml_event_t event;
  if (is_map) {
    yaml_mapping_style_t style = block ? YAML_BLOCK_MAPPING_STYLE : YAML_FLOW_MAPPING_STYLE;
    emit(yaml, yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, style), &event);
  } else {
    yaml_sequence_style_t style = block ? YAML_BLOCK_SEQUENCE_STYLE : YAML_FLOW_SEQUENCE_STYLE;
    emit(yaml, yaml_sequence_start_event_initialize(&event, NULL, NULL, 1, style), &event);
  }
  for (const Tree *child = tree->first; child; child = child->next) {
    if (is_map) {
      emit_string(yaml, child->key);
    }
    emit_value(yaml, child, block ? depth + 1 : -1);
  }
  emit(yaml,
       is_map ? yaml_mapping_end_event_initialize(&event)
              : yaml_sequence_end_event_initialize(&event),
       &event);
}

void yaml_write(const Tree *map, BlockStyleRule *block_style, Text *out) {
  Arena *arena = arena_child(out->arena);
  Yaml *yaml = NEW(arena, Yaml);
  *yaml = (Yaml){.arena = arena, .block_style = block_style};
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
  emit_value(yaml, map, 0);
  emit(yaml, yaml_document_end_event_initialize(&event, 1), &event);
  emit(yaml, yaml_stream_end_event_initialize(&event), &event);
  arena_free(arena);
}
