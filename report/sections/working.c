// A gradient or an optimiser's step is many small ops of a few sizes, and its working is easier to
// read with like terms gathered: "a + b + a" becomes "2 × a + b".
#include "report/sections/working.h"

#include "support/list.h"
#include "support/map.h"
#include "support/text.h"

#include <string.h>

typedef struct {
  const char *text;
  int times;
} Addend;

static size_t first_term_length(const char *sum) {
  int depth = 0;
  const char *at = sum;
  for (; *at && (depth > 0 || !string_starts_with(at, " + ")); at++) {
    depth += *at == '(' || string_starts_with(at, "⌊") || string_starts_with(at, "⌈");
    depth -= *at == ')' || string_starts_with(at, "⌋") || string_starts_with(at, "⌉");
  }
  return (size_t)(at - sum);
}

const char *working_text(Arena *arena, Size size) {
  LIST(Addend *) terms = {0};
  Map by_text = {0};
  for (const char *at = size_working_text(arena, size); *at;) {
    size_t length = first_term_length(at);
    Addend *term = map_get_bytes(&by_text, at, length);
    if (!term) {
      term = NEW(arena, Addend);
      term->text = string_copy(arena, at, length);
      map_put_bytes(arena, &by_text, at, length, term);
      list_push(arena, &terms, term);
    }
    term->times++;
    at += length + (at[length] ? strlen(" + ") : 0);
  }
  Text text = text_new(arena);
  for (int i = 0; i < terms.count; i++) {
    const Addend *term = terms.items[i];
    bool bracketed = term->times > 1 && (strstr(term->text, " − ") || strpbrk(term->text, "-/%") ||
                                         strstr(term->text, " mod "));
    text_add(&text, i > 0 ? " + " : "");
    text_add(&text, term->times > 1 ? string_format(arena, "%d × ", term->times) : "");
    text_printf(&text, bracketed ? "(%s)" : "%s", term->text);
  }
  return text.bytes;
}
