#include "frontend/hugging_face/quantization/keys.h"

#include "formats/document.h"

#include <string.h>
#include <strings.h>

const Tree *key_value(const Tree *map, const char *key) {
  const Tree *value = tree_get(map, key);
  return value && value->kind != TREE_NULL ? value : NULL;
}

bool key_is_set(const Tree *map, const char *key) {
  const Tree *value = key_value(map, key);
  return value &&
         (tree_is_branch(value) ? value->count > 0 : value->kind != TREE_BOOL || value->truth);
}

Span span_of_setting(const Quantization *q, const Tree *value) {
  return value && q->source->text ? document_span(q->source, value)
                                  : span_of_file(q->arena, q->source->path);
}

bool fail_key(const Quantization *q, const Tree *value, const char *wanted) {
  return diag_fail(q->diags, span_of_setting(q, value),
                   "in the quantisation's settings, \"%s\" must be %s, not %s",
                   string_head(q->arena, value->key, 200), wanted,
                   string_head(q->arena, tree_text(q->arena, value), 60));
}

bool refuse_if_set(const Quantization *q, const Tree *map, const char *key) {
  return !key_is_set(map, key) ||
         diag_fail(q->diags, span_of_setting(q, key_value(map, key)),
                   "in the quantisation's settings, \"%s\" is not supported", key);
}

bool key_flag(const Quantization *q, const Tree *map, const char *key, bool *flag) {
  const Tree *value = key_value(map, key);
  *flag = value ? tree_get_bool(map, key) : *flag;
  return !value || value->kind == TREE_BOOL || fail_key(q, value, "true or false");
}

bool key_bits(const Quantization *q, const Tree *map, const char *key, int *bits) {
  const Tree *value = key_value(map, key);
  if (value && (value->kind != TREE_INTEGER || value->integer < 1 || value->integer > 8)) {
    return fail_key(q, value, "an integer from 1 to 8");
  }
  *bits = value ? (int)value->integer : *bits;
  return true;
}

static bool is_size(const Tree *value) {
  return value->kind == TREE_INTEGER && value->integer > 0 && wide_fits_int64(value->integer);
}

bool key_group(const Quantization *q, const Tree *map, const char *key, Scheme *scheme) {
  const Tree *value = key_value(map, key);
  bool is_whole_row = tree_get_integer(map, key) == -1;
  if (value && !is_whole_row && !is_size(value)) {
    return fail_key(q, value, "a positive integer or -1");
  }
  if (value) {
    scheme->tile_rows = 1;
    scheme->tile_columns = is_whole_row ? 0 : (int64_t)value->integer;
  }
  return true;
}

bool key_tile(const Quantization *q, const Tree *map, const char *key, Scheme *scheme) {
  const Tree *value = key_value(map, key);
  if (value && !(value->kind == TREE_LIST && value->count == 2 && is_size(value->first) &&
                 is_size(value->last))) {
    return fail_key(q, value, "two positive integers");
  }
  if (value) {
    scheme->tile_rows = (int64_t)value->first->integer;
    scheme->tile_columns = (int64_t)value->last->integer;
  }
  return true;
}

int key_choice(const Quantization *q, const Tree *map, const char *key, const char *const *words) {
  const Tree *value = key_value(map, key);
  int count = 0;
  for (; words[count]; count++) {
    if (!value || strcasecmp(tree_get_string(map, key), words[count]) == 0) {
      return count;
    }
  }
  fail_key(q, value,
           string_format(q->arena, "one of %s", string_join(q->arena, words, count, ", ")));
  return -1;
}

static bool is_among(const char *key, const char *words) {
  for (size_t length; *words; words += length + (words[length] == ' ')) {
    length = strcspn(words, " ");
    if (strncmp(key, words, length) == 0 && !key[length]) {
      return true;
    }
  }
  return false;
}

void check_other_keys(Quantization *q, const Tree *map, const char *known) {
  for (const Tree *key = map->kind == TREE_MAP ? map->first : NULL; key; key = key->next) {
    bool is_empty = key->kind == TREE_NULL || (tree_is_branch(key) && key->count == 0);
    if (!is_empty && !is_among(key->key, known)) {
      list_push(q->arena, &q->unread_keys, string_head(q->arena, key->key, 80));
    }
  }
}

bool add_name(const Quantization *q, NameTable *table, NameSyntax syntax, const char *pattern,
              const Tree *given, const void *value) {
  const char *fault = names_add(q->arena, table, syntax, pattern, value);
  return !fault ||
         diag_fail(q->diags, span_of_setting(q, given), "in the quantisation's settings, '%s' %s",
                   string_head(q->arena, pattern, 100), fault);
}

bool check_names(const Quantization *q, const Tree *list) {
  bool ok = !list || list->kind == TREE_LIST;
  for (const Tree *item = tree_first(list); item; item = item->next) {
    ok = ok && item->kind == TREE_STRING;
  }
  return ok || fail_key(q, list, "a list of names");
}

bool read_exceptions(Quantization *q, const Tree *config, const char *key, NameSyntax syntax) {
  const Tree *list = key_value(config, key);
  bool ok = check_names(q, list);
  for (const Tree *item = tree_first(list); ok && item; item = item->next) {
    ok = add_name(q, &q->exceptions, syntax, item->string, item, item);
  }
  return ok;
}

void name_integers(const Quantization *q, Scheme *scheme, bool has_zero_point) {
  scheme->kind = has_zero_point ? KIND_UNSIGNED : KIND_SIGNED;
  scheme->name = string_format(q->arena, "%c%d", has_zero_point ? 'u' : 'i', scheme->bits);
}
