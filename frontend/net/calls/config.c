// The built-ins through which a model reads the configuration that it is made from, and the note on
// the keys that it left alone.
#include "formats/document.h"
#include "frontend/net/evaluator.h"

static Datum from_tree(Evaluator *ev, const Tree *tree, const ConfigKey *parent, Span span);

static Datum from_list(Evaluator *ev, const Tree *list, const ConfigKey *parent, Span span) {
  Datum *items = new_items(ev, list->count, span);
  int count = 0;
  for (const Tree *child = tree_first(list); items && child; child = child->next) {
    items[count] = from_tree(ev, child, parent, span);
    if (!ok(items[count++])) {
      return FAILED;
    }
  }
  return items ? datum_list(items, count) : FAILED;
}

static Datum from_map(Evaluator *ev, const Tree *map, const ConfigKey *parent, Span span) {
  Field *fields =
      spend(ev, 2 * (int64_t)map->count, span) ? new_fields(ev, map->count, span) : NULL;
  int count = 0;
  for (const Tree *child = tree_first(map); fields && child; child = child->next) {
    ConfigKey *key = COPY_ARRAY(ev->arena, ConfigKey, (&(ConfigKey){child, parent, KEY_UNREAD}), 1);
    list_push(ev->arena, &ev->config_keys, key);
    fields[count] = (Field){child->key, from_tree(ev, child, key, span), key};
    if (!ok(fields[count++].value)) {
      return FAILED;
    }
  }
  return fields ? datum_record(fields, count) : FAILED;
}

static Datum from_tree(Evaluator *ev, const Tree *tree, const ConfigKey *parent, Span span) {
  switch (tree->kind) {
  case TREE_BOOL:
    return datum_bool(tree->truth);
  case TREE_INTEGER:
    return new_size(ev, size_of(tree->integer), span);
  case TREE_REAL:
    return datum_real(tree->real);
  case TREE_STRING:
    return datum_string(tree->string);
  case TREE_LIST:
    return stack_has_room(ev, span) ? from_list(ev, tree, parent, span) : FAILED;
  case TREE_MAP:
    return stack_has_room(ev, span) ? from_map(ev, tree, parent, span) : FAILED;
  default:
    return NONE;
  }
}

// Of the whole file if the key is null, or if the configuration was never text.
static Span span_of_key(const Evaluator *ev, const ConfigKey *key) {
  const Source *source = ev->request->config->source;
  return key && source->text ? document_key_span(source, key->node)
                             : span_of_file(ev->request->arena, source->path);
}

static Datum builtin_config(Evaluator *ev, const Invocation *call) {
  const Config *config = ev->request->config;
  if (!config) {
    fail(ev, call->span, "this model reads a configuration, and there is none");
    return hint(ev, "give a config.json as the model, and this file's folder with -I");
  }
  if (!ok(ev->config)) {
    ev->config = from_tree(ev, config->root, NULL, span_of_key(ev, NULL));
    for (int i = 0; ok(ev->config) && i < config->keys_read.count; i++) {
      const Field *field = record_find(ev, ev->config, config->keys_read.items[i]);
      if (field) {
        field->key->use = KEY_IGNORED;
      }
    }
  }
  return ev->config;
}

static bool require_record(Evaluator *ev, const Invocation *call) {
  return call->arguments[0].kind == DATUM_RECORD ||
         fail_kind(ev, call->arguments[0], "keys", "a record", call->span);
}

static Datum builtin_ignore_keys(Evaluator *ev, const Invocation *call) {
  if (!require_record(ev, call)) {
    return FAILED;
  }
  Datum names = call->arguments[1];
  for (int i = 0; i < names.count; i++) {
    if (names.items[i].kind != DATUM_STRING) {
      fail_kind(ev, names.items[i], "a key's name", "a string", call->span);
      return FAILED;
    }
    const Field *field = record_find(ev, call->arguments[0], names.items[i].string);
    if (field && field->key) {
      field->key->use = KEY_IGNORED;
    }
    if (!spend(ev, 1, call->span)) {
      return FAILED;
    }
  }
  return call->arguments[0];
}

// `words` are a key's name and what is said of it.
static const char *remark_on_key(Evaluator *ev, const Datum *words) {
  return string_printable(ev->arena,
                          string_format(ev->arena, "\"%s\" %s", words[0].string, words[1].string));
}

static Span place_of(const Evaluator *ev, const Invocation *call, const Field *field) {
  return ev->request->config ? span_of_key(ev, field ? field->key : NULL) : call->span;
}

static Datum builtin_refuse_key(Evaluator *ev, const Invocation *call) {
  if (!require_record(ev, call)) {
    return FAILED;
  }
  const Field *field = record_find(ev, call->arguments[0], call->arguments[1].string);
  return fail(ev, place_of(ev, call, field), "%s", remark_on_key(ev, call->arguments + 1));
}

static Datum builtin_note_key(Evaluator *ev, const Invocation *call) {
  enum { STEPS_PER_NOTE = 10000 }; // A loop must not fill the screen.
  int64_t length = (int64_t)call->arguments[0].count + call->arguments[1].count;
  if (!spend(ev, STEPS_PER_NOTE + length, call->span)) {
    return FAILED;
  }
  diag_note(ev->diags, place_of(ev, call, NULL), "%s", remark_on_key(ev, call->arguments));
  return datum_bool(true);
}

// A key within one that is unread or ignored shares its fate.
static bool is_overlooked(const ConfigKey *key) {
  return key->use == KEY_UNREAD && (!key->parent || key->parent->use == KEY_READ);
}

void note_unread_keys(Evaluator *ev) {
  enum { MOST_SHOWN = 40, LONGEST_SHOWN = 80 };
  StringList names = {0};
  int count = 0;
  for (int i = 0; i < ev->config_keys.count; i++) {
    const ConfigKey *key = ev->config_keys.items[i];
    if (is_overlooked(key) && count++ < MOST_SHOWN) {
      const char *outer = key->parent ? key->parent->node->key : "";
      list_push(ev->arena, &names,
                string_format(ev->arena, "%.*s%s%.*s", LONGEST_SHOWN, outer, key->parent ? "." : "",
                              LONGEST_SHOWN, key->node->key));
    }
  }
  if (count > 0) {
    diag_note(ev->diags, span_of_key(ev, NULL), "the family does not read %s: %s%s",
              count > 1 ? "these keys" : "this key",
              string_printable(ev->arena, string_join(ev->arena, names.items, names.count, ", ")),
              count > MOST_SHOWN ? ", …" : "");
  }
}

const Builtin config_builtins[] = {
    {.name = "config", .parameters = "", .run = builtin_config},
    {.name = "ignore_keys", .parameters = "keys, names: list", .run = builtin_ignore_keys},
    {.name = "refuse_key",
     .parameters = "keys, name: string, reason: string",
     .run = builtin_refuse_key},
    {.name = "note_key", .parameters = "name: string, remark: string", .run = builtin_note_key},
    {0},
};
