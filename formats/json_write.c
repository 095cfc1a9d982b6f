// JSON with one row to a line, so that a committed report has a readable diff. It is written here
// because counts outgrow the 64 bits of the usual libraries.
#include "report/formats/writers.h"

#include <math.h>

typedef struct {
  Text *out;
  bool for_script;
} Json;

// JSON allows these raw, but a YAML reader would take them for line ends or refuse them, and saved
// reports are read as YAML. Gives the character and its length, or 0.
static unsigned awkward_character(const unsigned char *at, int *length) {
  if (at[0] == 0xC2 && at[1] <= 0x9F) {
    *length = 2;
    return at[1];
  }
  bool separator = at[0] == 0xE2 && at[1] == 0x80 && (at[2] == 0xA8 || at[2] == 0xA9);
  bool noncharacter = at[0] == 0xEF && at[1] == 0xBF && at[2] >= 0xBE;
  if (separator || noncharacter) {
    *length = 3;
    return (at[0] & 0x0FU) << 12 | (at[1] & 0x3FU) << 6 | (at[2] & 0x3FU);
  }
  return at[0] < 0x20 || at[0] == 0x7F ? at[0] : 0;
}

static void write_string(const Json *json, const char *string) {
  const unsigned char *at = (const unsigned char *)string_as_utf8(json->out->arena, string);
  const unsigned char *run = at;
  text_add_char(json->out, '"');
  while (*at) {
    int length = 1;
    unsigned escaped = json->for_script && *at == '<' ? *at : awkward_character(at, &length);
    if (escaped || *at == '"' || *at == '\\') {
      text_add_bytes(json->out, run, (size_t)(at - run));
      if (escaped) {
        text_printf(json->out, "\\u%04x", escaped);
      } else {
        text_printf(json->out, "\\%c", *at);
      }
      run = at + length;
    }
    at += length;
  }
  text_add_bytes(json->out, run, (size_t)(at - run));
  text_add_char(json->out, '"');
}

static void write_scalar(const Json *json, const Tree *tree) {
  const Wide exact_in_script = (Wide)1 << 53;
  char buffer[WIDE_DIGITS_SIZE];
  if (tree->kind == TREE_STRING) {
    write_string(json, tree->string);
  } else if (tree->kind == TREE_INTEGER && json->for_script && tree->integer > exact_in_script) {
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
  bool spread = depth >= 0 && branch_spreads(tree, depth);
  text_add_char(json->out, tree->kind == TREE_MAP ? '{' : '[');
  for (const Tree *child = tree->first; child; child = child->next) {
    if (spread) {
      text_add_char(json->out, '\n');
      text_repeat(json->out, "  ", depth + 1);
    }
    if (child->key) {
      write_string(json, child->key);
      text_add(json->out, ": ");
    }
    write_value(json, child, spread ? depth + 1 : -1);
    if (child->next) {
      text_add(json->out, spread ? "," : ", ");
    }
  }
  if (spread) {
    text_add_char(json->out, '\n');
    text_repeat(json->out, "  ", depth);
  }
  text_add_char(json->out, tree->kind == TREE_MAP ? '}' : ']');
}

void write_json(const Tree *tree, Text *out) {
  write_value(&(Json){.out = out}, tree, 0);
  text_add_char(out, '\n');
}

void write_script_json(const Tree *tree, Text *out) {
  write_value(&(Json){.out = out, .for_script = true}, tree, -1);
}
