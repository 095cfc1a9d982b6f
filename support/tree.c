// Children form a linked list, so appending is cheap and order is kept. Look-up is a scan: maps
// that are searched by key are small, and code that joins large ones builds its own index.
#include "support/tree.h"

#include "support/text.h"

#include <assert.h>
#include <math.h>
#include <string.h>

Tree *tree_new(Arena *arena) {
  Tree *tree = NEW(arena, Tree);
  tree->kind = TREE_MAP;
  tree->arena = arena;
  return tree;
}

void tree_append(Tree *parent, Tree *child) {
  assert(parent->kind == (child->key ? TREE_MAP : TREE_LIST));
  *(parent->last ? &parent->last->next : &parent->first) = child;
  parent->last = child;
  parent->count++;
}

static Tree *add(Tree *parent, const char *key, TreeKind kind) {
  Tree *child = tree_new(parent->arena);
  child->kind = kind;
  child->key = key;
  tree_append(parent, child);
  return child;
}

Tree *tree_add_map(Tree *parent, const char *key) {
  return add(parent, key, TREE_MAP);
}

Tree *tree_add_list(Tree *parent, const char *key) {
  return add(parent, key, TREE_LIST);
}

void tree_add_null(Tree *parent, const char *key) {
  add(parent, key, TREE_NULL);
}

void tree_add_bool(Tree *parent, const char *key, bool truth) {
  add(parent, key, TREE_BOOL)->truth = truth;
}

void tree_add_integer(Tree *parent, const char *key, Wide integer) {
  add(parent, key, TREE_INTEGER)->integer = integer;
}

void tree_add_real(Tree *parent, const char *key, double real) {
  add(parent, key, TREE_REAL)->real = real;
}

void tree_add_string(Tree *parent, const char *key, const char *string) {
  add(parent, key, TREE_STRING)->string = string ? string : "";
}

void tree_add_shared(Tree *parent, const char *key, const Tree *tree) {
  Tree *copy = COPY_ARRAY(parent->arena, Tree, tree, 1);
  copy->key = key;
  copy->next = NULL;
  tree_append(parent, copy);
}

void tree_add_copy(Tree *parent, const char *key, const Tree *tree) {
  Arena *arena = parent->arena;
  Tree *copy = add(parent, key ? string_copy(arena, key, strlen(key)) : NULL, tree->kind);
  if (tree->kind == TREE_STRING) {
    copy->string = string_copy(arena, tree->string, strlen(tree->string));
  } else if (!tree_is_branch(tree)) {
    memcpy(&copy->integer, &tree->integer, sizeof copy->integer); // The widest of the scalars.
  }
  for (const Tree *child = tree_first(tree); child; child = child->next) {
    tree_add_copy(copy, child->key, child);
  }
}

Tree *tree_first(const Tree *parent) {
  return parent && tree_is_branch(parent) ? parent->first : NULL;
}

Tree *tree_get(const Tree *map, const char *key) {
  if (!map || map->kind != TREE_MAP) {
    return NULL;
  }
  Tree *child = map->first;
  while (child && (child->key[0] != key[0] || strcmp(child->key, key) != 0)) {
    child = child->next;
  }
  return child;
}

const Tree *tree_get_kind(const Tree *map, const char *key, TreeKind kind) {
  const Tree *child = tree_get(map, key);
  return child && child->kind == kind ? child : NULL;
}

Wide tree_get_integer(const Tree *map, const char *key) {
  const Tree *child = tree_get_kind(map, key, TREE_INTEGER);
  return child ? child->integer : 0;
}

double tree_get_number(const Tree *map, const char *key) {
  const Tree *child = tree_get_kind(map, key, TREE_REAL);
  return child ? child->real : (double)tree_get_integer(map, key);
}

const char *tree_get_string(const Tree *map, const char *key) {
  const Tree *child = tree_get_kind(map, key, TREE_STRING);
  return child ? child->string : "";
}

bool tree_get_bool(const Tree *map, const char *key) {
  const Tree *child = tree_get_kind(map, key, TREE_BOOL);
  return child && child->truth;
}

// Nine digits are more than any measurement has, and hold a 32-bit float. The point is always
// there, because YAML 1.1 reads "1e-05" as a string.
static const char *real_text(Arena *arena, double real) {
  if (!isfinite(real)) {
    return isnan(real) ? "nan" : real > 0 ? "inf" : "-inf";
  }
  char *text = string_format(arena, "%.9g", real);
  size_t whole = strspn(text, "-0123456789");
  if (text[whole] == '\0' || text[whole] == 'e') {
    return string_format(arena, "%.*s.0%s", (int)whole, text, text + whole);
  }
  text[whole] = '.'; // A program that embeds the library may have set a locale.
  return text;
}

static const char *branch_text(Arena *arena, const Tree *tree) {
  Text text = text_new(arena);
  text_add_char(&text, tree->kind == TREE_MAP ? '{' : '[');
  for (const Tree *child = tree->first; child; child = child->next) {
    if (child->key) {
      text_printf(&text, "%s: ", child->key);
    }
    text_add(&text, tree_text(arena, child));
    text_add(&text, child->next ? ", " : "");
  }
  text_add_char(&text, tree->kind == TREE_MAP ? '}' : ']');
  return text.bytes;
}

const char *tree_text(Arena *arena, const Tree *tree) {
  if (!tree) {
    return "";
  }
  switch (tree->kind) {
  case TREE_NULL:
    return "null";
  case TREE_BOOL:
    return tree->truth ? "true" : "false";
  case TREE_INTEGER:
    return wide_text(arena, tree->integer);
  case TREE_REAL:
    return real_text(arena, tree->real);
  case TREE_STRING:
    return tree->string;
  default:
    return branch_text(arena, tree);
  }
}
