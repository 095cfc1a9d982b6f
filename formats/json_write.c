// The libraries that write JSON hold integers in 64 bits, or cannot keep a row to one line.
#include "formats/json.h"

#include <math.h>

typedef struct {
  Text *out;
  JsonStyle style;
} Json;

// JSON allows most of these raw, but a YAML reader would take them for line ends or refuse them.
static bool needs_code(int32_t code) {
  return code < ' ' || (code >= 0x7f && (code < 0xa0 || code == 0x2028 || code == 0x2029 ||
                                         code == 0xfffe || code == 0xffff));
}

static void write_string(const Json *json, const char *string) {
  const char *at = string_as_utf8(json->out->arena, string);
  const char *run = at;
  text_add_char(json->out, '"');
  for (Character next; *at; at += next.length) {
    next = (signed char)*at > 0 ? (Character){*at, 1} : string_first_character(at);
    bool by_code = needs_code(next.code) || (json->style.for_script && *at == '<');
    if (by_code || *at == '"' || *at == '\\') {
      text_add_bytes(json->out, run, (size_t)(at - run));
      text_printf(json->out, by_code ? "\\u%04x" : "\\%c", next.code);
      run = at + next.length;
    }
  }
  text_add_bytes(json->out, run, (size_t)(at - run));
  text_add_char(json->out, '"');
}

static void write_scalar(const Json *json, const Tree *tree) {
  const Wide exact_in_script = (Wide)1 << 53;
  char buffer[WIDE_DIGITS_SIZE];
  if (tree->kind == TREE_STRING) {
    write_string(json, tree->string);
  } else if (tree->kind == TREE_INTEGER && json->style.for_script &&
             tree->integer > exact_in_script) {
    write_string(json, wide_digits(tree->integer, buffer));
  } else if (tree->kind == TREE_INTEGER) {
    text_add(json->out, wide_digits(tree->integer, buffer));
  } else if (tree->kind == TREE_REAL && !isfinite(tree->real)) {
    text_add(json->out, "null");
  } else {
    text_add(json->out, tree_text(json->out->arena, tree));
  }
}

// `depth` is negative once the rest goes on one line.
static void write_value(const Json *json, const Tree *tree, int depth) {
  if (!tree_is_branch(tree)) {
    write_scalar(json, tree);
    return;
  }
  BlockStyleRule *rule = json->style.block_style;
  bool block = tree->count > 0 && (depth == 0 || (depth > 0 && rule && rule(tree, depth)));
  text_add_char(json->out, tree->kind == TREE_MAP ? '{' : '[');
  for (const Tree *child = tree->first; child; child = child->next) {
    if (block) {
      text_add_char(json->out, '\n');
      text_repeat(json->out, "  ", depth + 1);
    }
    if (child->key) {
      write_string(json, child->key);
      text_add(json->out, ": ");
    }
    write_value(json, child, block ? depth + 1 : -1);
    if (child->next) {
      text_add(json->out, block ? "," : ", ");
    }
  }
  if (block) {
    text_add_char(json->out, '\n');
    text_repeat(json->out, "  ", depth);
  }
  text_add_char(json->out, tree->kind == TREE_MAP ? '}' : ']');
}

void json_write(const Tree *tree, JsonStyle style, Text *out) {
  write_value(&(Json){out, style}, tree, style.one_line ? -1 : 0);
  text_add(out, style.one_line ? "" : "\n");
}
