// Makes a configuration of transformers from a GGUF file's metadata.
#include "formats/gguf/architecture.h"

static bool check_keys(Architecture *a, const Tree *entry) {
  for (const Tree *key = tree_first(tree_get(entry, "required")); key; key = key->next) {
    if (!map_get(&a->keys, key->string)) {
      return diag_fail(a->diags, a->place, "it lacks the key %s.%s", a->name, key->string);
    }
  }
  for (const Tree *key = tree_first(tree_get(entry, "refused")); key; key = key->next) {
    const Tree *value = map_get(&a->keys, key->string);
    if (value && (value->kind != TREE_INTEGER || value->integer != 0)) {
      return diag_fail(a->diags, a->place, "a model with the key %s is not supported", value->key);
    }
    map_put(a->arena, &a->keys_read, key->string, key);
  }
  return true;
}

static void note_unread_keys(Architecture *a) {
  enum { SHOWN = 8 };
  for (int i = 0; i < a->entries.count; i++) {
    for (const Tree *key = tree_first(tree_get(a->entries.items[i], "ignored")); key;
         key = key->next) {
      map_put(a->arena, &a->keys_read, key->string, key);
    }
  }
  const char *prefix = string_format(a->arena, "%s.", a->name);
  StringList unread = {0};
  for (const Tree *key = a->gguf->metadata->first; key; key = key->next) {
    if (string_starts_with(key->key, prefix) &&
        !map_get(&a->keys_read, key->key + strlen(prefix))) {
      list_push(a->arena, &unread, string_head(a->arena, key->key, 200));
    }
  }
  if (unread.count > 0) {
    diag_note(
        a->diags, a->place, "netc does not read %s%s",
        string_join(a->arena, unread.items, unread.count < SHOWN ? unread.count : SHOWN, ", "),
        unread.count > SHOWN ? ", …" : "");
  }
}

Tree *gguf_config(Arena *arena, const Gguf *gguf, Diags *diags) {
  Architecture a;
  if (!architecture_find(arena, gguf, diags, &a)) {
    return NULL;
  }
  Tree *config = tree_new(arena);
  Map settled = {0};
  for (int i = 0; i < a.entries.count; i++) {
    if (!check_keys(&a, a.entries.items[i])) {
      return NULL;
    }
    for (const Tree *key = tree_first(tree_get(a.entries.items[i], "config")); key;
         key = key->next) {
      const Tree *value = map_get(&settled, key->key) ? NULL : architecture_evaluate(&a, key);
      map_put(arena, &settled, key->key, key);
      if (value) {
        tree_add_shared(config, key->key, value);
      }
    }
  }
  if (a.failed) {
    return NULL;
  }
  note_unread_keys(&a);
  return config;
}
