#include "formats/document_builder.h"

#include "formats/document.h"

enum { KEYS_WORTH_AN_INDEX = 24 };

static OpenBranch *innermost(const DocumentBuilder *builder) {
  return builder->open.count > 0 ? &builder->open.items[builder->open.count - 1] : NULL;
}

bool document_wants_key(const DocumentBuilder *builder) {
  return !builder->keyed && innermost(builder) && innermost(builder)->tree->kind == TREE_MAP;
}

static Tree *earlier_entry(Arena *arena, OpenBranch *branch, const char *key) {
  const Tree *map = branch->tree;
  if (map->count < KEYS_WORTH_AN_INDEX) {
    return tree_get(map, key);
  }
  for (Tree *entry = branch->index.count ? map->last : map->first; entry; entry = entry->next) {
    map_put(arena, &branch->index, entry->key, entry);
  }
  return map_get(&branch->index, key);
}

static DocumentNode *add_node(DocumentBuilder *builder, const char *key) {
  DocumentNode *node = NEW(builder->arena, DocumentNode);
  node->tree.arena = builder->arena;
  node->tree.key = key;
  if (innermost(builder)) {
    tree_append(innermost(builder)->tree, &node->tree);
  } else {
    builder->root = &node->tree;
  }
  return node;
}

bool document_add_key(DocumentBuilder *builder, const char *key, ByteRange range) {
  Tree *earlier = earlier_entry(builder->arena, innermost(builder), key);
  if (earlier && !builder->last_key_wins) {
    document_fail(builder, range,
                  string_format(builder->arena, "the key '%s' is given twice", key));
    diag_see_also(diag_last(builder->diags), document_key_span(builder->source, earlier),
                  "it is first given here");
    return false;
  }
  if (earlier) {
    *earlier = (Tree){.key = key, .next = earlier->next, .arena = earlier->arena};
  }
  builder->keyed = earlier ? (DocumentNode *)earlier : add_node(builder, key);
  builder->keyed->key = range;
  return true;
}

Tree *document_add_value(DocumentBuilder *builder, ByteRange range) {
  DocumentNode *node = builder->keyed ? builder->keyed : add_node(builder, NULL);
  builder->keyed = NULL;
  node->value = range;
  return &node->tree;
}

bool document_open(DocumentBuilder *builder, TreeKind kind, ByteRange range) {
  if (builder->open.count == builder->max_depth) {
    return document_fail(
        builder, range,
        string_format(builder->arena, "this is nested more than %d deep", builder->max_depth));
  }
  Tree *branch = document_add_value(builder, range);
  branch->kind = kind;
  list_push(builder->arena, &builder->open, (OpenBranch){.tree = branch});
  return true;
}

void document_close(DocumentBuilder *builder) {
  builder->open.count--;
}

bool document_fail(const DocumentBuilder *builder, ByteRange range, const char *message) {
  return diag_fail(builder->diags, (Span){builder->source, range.begin, .end = range.end}, "%s",
                   message);
}
