// Values as text.
#include "frontend/net/evaluator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST_PRINTED = 16, LONGEST_DESCRIPTION = 80 };

Datum datum_string(const char *string) {
  return (Datum){.kind = DATUM_STRING, .count = (int)strlen(string), .string = string};
}

// With the fewest digits that read back as the same number.
static void print_real(double real, Text *text) {
  if (real == floor(real) && fabs(real) < 1e16) {
    text_printf(text, "%.0f.0", real);
    return;
  }
  const char *digits = "nan";
  for (int precision = 15; precision <= 17 && !isnan(real); precision++) {
    digits = string_format(text->arena, "%.*g", precision, real);
    if (strtod(digits, NULL) == real) {
      break;
    }
  }
  text_add(text, digits);
}

static void print(Datum datum, Text *text, size_t most, int depth);

// A list or a record.
static void print_parts(Datum whole, Text *text, size_t most, int depth) {
  bool is_list = whole.kind == DATUM_LIST;
  text_add(text, is_list ? "[" : "(");
  for (int i = 0; i < whole.count; i++) {
    text_add(text, i ? ", " : "");
    if (text->length > most || depth == DEEPEST_PRINTED) {
      text_add(text, "...");
      break;
    }
    if (!is_list) {
      text_printf(text, "%.*s=", LONGEST_DESCRIPTION, whole.fields[i].name);
    }
    print(is_list ? whole.items[i] : whole.fields[i].value, text, most, depth + 1);
  }
  text_add(text, is_list ? "]" : ")");
}

static void print(Datum datum, Text *text, size_t most, int depth) {
  switch (datum.kind) {
  case DATUM_FAILED:
  case DATUM_NONE:
    text_add(text, "none");
    break;
  case DATUM_BOOL:
    text_add(text, datum.integer ? "true" : "false");
    break;
  case DATUM_INTEGER:
  case DATUM_SIZE:
    text_add(text, wide_text(text->arena, datum_size(datum).value));
    break;
  case DATUM_REAL:
    print_real(datum.real, text);
    break;
  case DATUM_STRING:
    text_add(text, depth ? "\"" : "");
    text_add_bytes(text, datum.string, (size_t)datum.count > most ? most + 1 : (size_t)datum.count);
    text_add(text, depth ? "\"" : "");
    break;
  case DATUM_LIST:
  case DATUM_RECORD:
    print_parts(datum, text, most, depth);
    break;
  case DATUM_TENSOR:
    text_add(text, type_text(text->arena, datum.tensor->type));
    break;
  case DATUM_FUNCTION:
    text_add(text, datum.function->name);
    break;
  }
}

void datum_print(Datum datum, Text *text, size_t most) {
  print(datum, text, most, 0);
}

const char *datum_describe(Arena *arena, Datum datum) {
  static const char *const articles[DATUM_FUNCTION + 1] = {[DATUM_STRING] = "the string ",
                                                           [DATUM_LIST] = "the list ",
                                                           [DATUM_RECORD] = "the record ",
                                                           [DATUM_TENSOR] = "the tensor ",
                                                           [DATUM_FUNCTION] = "the function "};
  Text text = text_new(arena);
  text_add(&text, articles[datum.kind] ? articles[datum.kind] : "");
  print(datum, &text, LONGEST_DESCRIPTION, 1);
  return string_printable(arena, text.bytes);
}
