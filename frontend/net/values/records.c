// Records: fields with names, in order. Taking a field's value marks the key of the configuration
// that it came from as read, which is how no key goes unnoticed.
#include "frontend/net/evaluator.h"

#include <string.h>

Field *new_fields(Evaluator *ev, int count, Span span) {
  return within(ev, LIMIT_LIST_LENGTH, count, span) && spend(ev, 1 + 2 * (int64_t)count, span)
             ? NEW_ARRAY(ev->arena, Field, count ? count : 1)
             : NULL;
}

const Field *record_find(Evaluator *ev, Datum record, const char *name) {
  ev->steps += record.count / 4 * (1 + (int64_t)strlen(name) / 64);
  for (int i = 0; i < record.count; i++) {
    if (record.fields[i].name[0] == name[0] && string_equal(record.fields[i].name, name)) {
      return &record.fields[i];
    }
  }
  return NULL;
}

Datum record_names(Evaluator *ev, Datum record, Span span) {
  Datum *names = new_items(ev, record.count, span);
  for (int i = 0; names && i < record.count; i++) {
    names[i] = datum_string(record.fields[i].name);
    ev->steps += names[i].count / 64;
  }
  return names ? datum_list(names, record.count) : FAILED;
}

Datum record_read(Evaluator *ev, Datum record, const char *name, Span span) {
  const Field *field = record_find(ev, record, name);
  if (field) {
    if (field->key && field->key->use == KEY_UNREAD) {
      field->key->use = KEY_READ;
    }
    return spend(ev, 1, span) ? field->value : FAILED;
  }
  fail(ev, span, "%s has no '%s'", datum_describe(ev->arena, record),
       string_printable(ev->arena, name));
  const char **names = NEW_ARRAY(ev->arena, const char *, record.count);
  for (int i = 0; i < record.count; i++) {
    names[i] = record.fields[i].name;
  }
  const char *nearest = string_nearest(name, names, record.count);
  return nearest ? hint(ev, "did you mean '%s'?", string_printable(ev->arena, nearest)) : FAILED;
}

Datum record_merge(Evaluator *ev, Datum first, Datum second, Span span) {
  Field *fields = new_fields(ev, first.count + second.count, span);
  if (!fields) {
    return FAILED;
  }
  memcpy(fields, first.fields, (size_t)first.count * sizeof(Field));
  int count = first.count;
  for (int i = 0; i < second.count; i++) {
    const Field *earlier = record_find(ev, first, second.fields[i].name);
    fields[earlier ? earlier - first.fields : count++] = second.fields[i];
    if (!spend(ev, 1, span)) {
      return FAILED;
    }
  }
  return datum_record(fields, count);
}
