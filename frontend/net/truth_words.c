// Bools on a command line. A word that `-D` gives is a string, and any string but the empty one is
// true, so without this `-D tied=no` would tie the weights.
#include "frontend/net/evaluator.h"

#include <strings.h>

static int truth_of_word(const char *word) {
  static const char *const spellings[][2] = {
      {"false", "true"}, {"no", "yes"}, {"off", "on"}, {"n", "y"}, {"f", "t"}};
  for (int i = 0; i < COUNT_OF(spellings); i++) {
    for (int truth = 0; truth < 2; truth++) {
      if (strcasecmp(word, spellings[i][truth]) == 0) {
        return truth;
      }
    }
  }
  return -1;
}

static bool holds_truths(Datum datum) {
  return datum.kind == DATUM_BOOL ||
         (datum.kind == DATUM_LIST && datum.count > 0 && datum.items[0].kind == DATUM_BOOL &&
          datum.items[datum.count - 1].kind == DATUM_BOOL);
}

// It is judged by its form, since a default that is overridden must not run: it might fail.
static bool gives_truths(const Evaluator *ev, const Expr *expr) {
  const Binding *binding;
  switch (expr->kind) {
  case EXPR_NAME:
    binding = map_get(&ev->frame->module->bindings, expr->text);
    return binding && holds_truths(binding->value);
  case EXPR_LIST:
    for (const Expr *item = expr->items.first; item; item = item->sibling) {
      if (!gives_truths(ev, item)) {
        return false;
      }
    }
    return expr->items.count > 0;
  case EXPR_CHOICE:
    return gives_truths(ev, expr->then) && gives_truths(ev, expr->otherwise);
  case EXPR_BINARY:
    return operator_compares(expr->op) || ((expr->op == OPERATOR_AND || expr->op == OPERATOR_OR) &&
                                           gives_truths(ev, expr->operand));
  default:
    return expr->kind == EXPR_TRUE || expr->kind == EXPR_FALSE || expr->kind == EXPR_NOT;
  }
}

static Datum as_truths(Evaluator *ev, const char *name, Datum value, Span span) {
  if (value.kind == DATUM_STRING && truth_of_word(value.string) < 0) {
    fail(ev, span, "'%s' is true or false, so -D cannot set it to '%s'", name,
         string_printable(ev->arena, value.string));
    return hint(ev, "write true, yes, on or 1, or false, no, off or 0");
  }
  if (value.kind != DATUM_LIST) {
    return value.kind == DATUM_STRING ? datum_bool(truth_of_word(value.string)) : value;
  }
  Datum *items = new_items(ev, value.count, span);
  for (int i = 0; items && i < value.count; i++) {
    items[i] = as_truths(ev, name, value.items[i], span);
    if (!ok(items[i])) {
      return FAILED;
    }
  }
  return items ? datum_list(items, value.count) : FAILED;
}

Datum words_as_truths(Evaluator *ev, const Statement *param, Datum usual, Datum value, Span span) {
  if (holds_truths(usual) || gives_truths(ev, param->value)) {
    // A model may take either, so this is no error.
    bool is_single = param->value->kind == EXPR_TRUE || param->value->kind == EXPR_FALSE;
    if (is_single && value.kind == DATUM_LIST) {
      diag_hint(diag_warning(ev->diags, span, "'%s' is true or false, but -D gives it a list",
                             param->target->text),
                "a list with any items counts as true; --sweep tries several values");
    }
    return as_truths(ev, param->target->text, value, span);
  }
  Datum words = as_list(&value);
  for (int i = 0; i < words.count; i++) {
    Datum word = words.items[i];
    if (word.kind == DATUM_STRING && truth_of_word(word.string) == 0) {
      list_push(ev->arena, &ev->false_words, word.string);
    }
  }
  return value;
}

// By address, so that the same word in the model's own text stays a string like any other.
bool is_defined_as_false(const Evaluator *ev, Datum string) {
  for (int i = 0; i < ev->false_words.count; i++) {
    if (ev->false_words.items[i] == string.string) {
      return true;
    }
  }
  return false;
}
