// A figure under `--symbolic`, evaluated at random settings, must equal `--cost` at those settings.
// The formulas are read back from their text, as a user's script would.
#include "frontend/model.h"
#include "tests/harness.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { SETTINGS_TRIED = 20, MOST_SYMBOLS = 3 };

typedef struct {
  const char *name;
  int least, most, step;
} Symbol;

// Python's integer expressions.
typedef struct {
  const char *at;
  const Symbol *symbols;
  const int *values;
} Formula;

static bool take(Formula *f, const char *token) {
  f->at += strspn(f->at, " ");
  bool found = string_starts_with(f->at, token);
  f->at += found ? strlen(token) : 0;
  return found;
}

static Wide read_sum(Formula *f);

static Wide read_extreme(Formula *f, int sign) {
  Wide best = read_sum(f);
  while (take(f, ",")) {
    Wide other = read_sum(f);
    best = sign * other > sign * best ? other : best;
  }
  assert_true(take(f, ")"));
  return best;
}

static Wide read_atom(Formula *f) {
  if (take(f, "(") || take(f, "max(")) {
    return read_extreme(f, 1);
  }
  if (take(f, "min(")) {
    return read_extreme(f, -1);
  }
  for (int i = 0; i < MOST_SYMBOLS && f->symbols[i].name; i++) {
    if (take(f, f->symbols[i].name)) {
      return f->values[i];
    }
  }
  assert_true(isdigit(*f->at));
  Wide number = 0;
  while (isdigit(*f->at)) {
    number = 10 * number + (*f->at++ - '0');
  }
  return number;
}

static Wide read_power(Formula *f) {
  if (take(f, "-")) {
    return -read_power(f);
  }
  Wide base = read_atom(f);
  Wide power = 1;
  for (Wide exponent = take(f, "**") ? read_power(f) : 1; exponent > 0; exponent--) {
    power *= base;
  }
  return power;
}

static Wide read_product(Formula *f) {
  Wide value = read_power(f);
  while (true) {
    if (take(f, "*")) {
      value *= read_power(f);
    } else if (take(f, "//")) {
      value = wide_div(value, read_power(f));
    } else if (take(f, "%")) {
      value = wide_mod(value, read_power(f));
    } else {
      return value;
    }
  }
}

static Wide read_sum(Formula *f) {
  Wide value = read_product(f);
  while (true) {
    if (take(f, "+")) {
      value += read_product(f);
    } else if (take(f, "-")) {
      value -= read_product(f);
    } else {
      return value;
    }
  }
}

// Every integer of `actual` must be the value of the formula in the same place.
static void compare(Formula f, const Tree *formulas, const Tree *actual, const char *flags) {
  assert_non_null(formulas);
  if (actual->kind == TREE_INTEGER) {
    const char *text = f.at = tree_text(test_arena(), formulas);
    Wide value = read_sum(&f);
    if (*f.at || value != actual->integer) {
      fail_msg("with %s, %s is %s, but its formula gives %s: %s", flags,
               actual->key ? actual->key : "a size", tree_text(test_arena(), actual),
               wide_text(test_arena(), value), text);
    }
  }
  if (!tree_is_branch(actual)) {
    return;
  }
  const Tree *next = tree_first(formulas);
  for (const Tree *child = tree_first(actual); child; child = child->next) {
    compare(f, child->key ? tree_get(formulas, child->key) : next, child, flags);
    next = next ? next->next : NULL;
  }
}

static Tree *copy_of(Tree *parent, const Tree *tree) {
  if (!tree_is_branch(tree)) {
    tree_add_string(parent, tree->key ? string_format(test_arena(), "%s", tree->key) : NULL,
                    string_format(test_arena(), "%s", tree_text(test_arena(), tree)));
    return NULL;
  }
  const char *key = tree->key ? string_format(test_arena(), "%s", tree->key) : NULL;
  Tree *copy = tree->kind == TREE_MAP ? tree_add_map(parent, key) : tree_add_list(parent, key);
  for (const Tree *child = tree_first(tree); child; child = child->next) {
    copy_of(copy, child);
  }
  return copy;
}

// The figures are under `parts`, which ends with null.
static void check_formulas(const char *source, const char *model, const Symbol *symbols,
                           const char *const *parts) {
  StringList names = {0};
  for (int i = 0; i < MOST_SYMBOLS && symbols[i].name; i++) {
    list_push(test_arena(), &names, symbols[i].name);
  }
  const Tree *report = run_netc_ok(source, "--format csv --symbolic %s %s",
                                   string_join(test_arena(), names.items, names.count, ","), model)
                           .report;
  Tree *formulas = tree_new(test_arena());
  LIST(const Tree *) kept = {0};
  for (const char *const *part = parts; *part; part++) {
    list_push(test_arena(), &kept, copy_of(formulas, report_at(report, *part)));
  }
  uint64_t state = 1;
  for (int round = 0; round < SETTINGS_TRIED; round++) {
    int values[MOST_SYMBOLS] = {0};
    Text flags = text_new(test_arena());
    for (int i = 0; i < names.count; i++) {
      Symbol symbol = symbols[i];
      int choices = (symbol.most - symbol.least) / symbol.step + 1;
      values[i] = symbol.least + symbol.step * random_below(&state, choices);
      text_printf(&flags, "-D %s=%d ", symbol.name, values[i]);
    }
    report = run_netc_ok(source, "--format csv %s%s", flags.bytes, model).report;
    for (int i = 0; i < kept.count; i++) {
      compare((Formula){.symbols = symbols, .values = values}, kept.items[i],
              report_at(report, parts[i]), flags.bytes);
    }
  }
}

static void zoo_formulas_hold(void **state) {
  static const Symbol known[] = {
      {"batch", 1, 64, 1}, {"size", 64, 600, 1}, {"seq", 1, 400, 1}, {"past", 0, 500, 1}};
  const char *name = *(const char **)*state;
  const Tree *settings = report_at(run_netc_ok(NULL, "%s", name).report, "settings");
  Symbol symbols[MOST_SYMBOLS] = {0};
  int count = 0;
  for (int i = 0; i < COUNT_OF(known); i++) {
    if (tree_get(settings, known[i].name)) {
      symbols[count++] = known[i];
    }
  }
  check_formulas(NULL, name, symbols, (const char *[]){"total", "outputs", NULL});
}

typedef struct {
  const char *body;
  const char *flags;
} Layer;

static const Layer layers[] = {
    {"conv2d(x, 4, [3, 2], [2, 3], 1, 2)", "--backward"},
    {"conv2d(x, 4, 5, 3, 'same') |> conv_transpose2d(2, 3, 2, 1, 1)", "--backward"},
    {"max_pool2d(x, 2, 3, 1, ceil_mode=true)", "--backward"},
    {"avg_pool2d(x, 3, 2, 1, true, false)", "--backward"},
    {"adaptive_avg_pool2d(x, [6, 1])", ""},
    {"adaptive_max_pool1d(linear(x[:, 0], 6), n)", ""},
    {"interpolate(x, scale_factor=[1.5, 2])", "--backward"},
    {"interpolate(x, [k, 7], mode='bilinear')", "--backward"},
    {"attention(x, kv_cache(x, k), kv_cache(x, k), causal='lower_right')", "--backward"},
    {"attention(x, x[:, :1, :6], x[:, :1, :6], causal=true)", ""},
    {"einsum('abcd,abed->ace', x, x)", "--backward"},
    {"lstm(x[..., 0], 3)", ""},
    {"moe(x, x[..., :2], cast(x[..., :2], 'i64'), tanh, 3)", "--backward"},
};

static void layer_formulas_hold(void **state) {
  const Layer *row = *state;
  const char *source = string_format(
      test_arena(), "param n = 12\nparam k = 9\nnet m(x: f32[2, 3, n, k]) { return %s }\n",
      row->body);
  const Symbol symbols[MOST_SYMBOLS] = {{"n", 6, 60, 1}, {"k", 6, 30, 1}};
  check_formulas(source, row->flags, symbols,
                 (const char *[]){"total", "outputs", *row->flags ? "backward/total" : NULL, NULL});
}

int main(void) {
  StringList zoo = zoo_names(test_arena());
  return run_row_tests("zoo", zoo_formulas_hold, zoo.items, zoo.count, sizeof(const char *)) +
         run_rows(layer_formulas_hold, layers);
}
