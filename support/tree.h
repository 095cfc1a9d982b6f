// A tree of maps, lists and scalars: a report, or the content of a YAML or JSON file.
#pragma once

#include "support/list.h"
#include "support/wide.h"

typedef enum {
  TREE_NULL,
  TREE_BOOL,
  TREE_INTEGER,
  TREE_REAL,
  TREE_STRING,
  TREE_LIST,
  TREE_MAP,
} TreeKind;

typedef struct Tree Tree;

struct Tree {
  TreeKind kind;
  int count;       // Of its children.
  const char *key; // Within a map.
  Tree *next;      // Its sibling.
  Arena *arena;
  union {
    bool truth;
    Wide integer;
    double real;
    const char *string;
    struct {
      Tree *first, *last;
    };
  };
};

Tree *tree_new(Arena *arena); // An empty map.

// Each appends to a map under `key`, or to a list if `key` is null. Strings are not copied.
Tree *tree_add_map(Tree *parent, const char *key);
Tree *tree_add_list(Tree *parent, const char *key);
void tree_add_null(Tree *parent, const char *key);
void tree_add_bool(Tree *parent, const char *key, bool truth);
void tree_add_integer(Tree *parent, const char *key, Wide integer);
void tree_add_real(Tree *parent, const char *key, double real);
void tree_add_string(Tree *parent, const char *key, const char *string);
// The copy shares the children of `tree`, so neither may gain any afterwards.
void tree_add_shared(Tree *parent, const char *key, const Tree *tree);
// The copy has its own children and strings, so it outlives the arena of `tree`.
void tree_add_copy(Tree *parent, const char *key, const Tree *tree);
// For a node that was allocated elsewhere.
void tree_append(Tree *parent, Tree *child);

// Null if `map` is null or lacks the key.
Tree *tree_get(const Tree *map, const char *key);
// Also null if the child is of another kind.
const Tree *tree_get_kind(const Tree *map, const char *key, TreeKind kind);
// A number or a string under `key`; 0 or "" if there is none.
double tree_get_number(const Tree *map, const char *key);
const char *tree_get_string(const Tree *map, const char *key);
// 0 or false if there is none of that kind.
Wide tree_get_integer(const Tree *map, const char *key);
bool tree_get_bool(const Tree *map, const char *key);

// The first child, or null, also if `parent` is null: for (c = tree_first(t); c; c = c->next).
Tree *tree_first(const Tree *parent);

static inline bool tree_is_branch(const Tree *tree) {
  return tree->kind == TREE_LIST || tree->kind == TREE_MAP;
}

// On one line, without quotes: "12", "relu", "[1, 3]", "{a: 1}". "" for a null pointer.
const char *tree_text(Arena *arena, const Tree *tree);

// Whether a list or a map that is neither empty nor the root is written with a line for each child.
// The root's children have depth 1.
typedef bool BlockStyleRule(const Tree *branch, int depth);
