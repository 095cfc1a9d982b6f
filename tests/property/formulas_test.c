// A figure under `--symbolic`, evaluated at random settings, must equal `--cost` at those settings.
// Python evaluates the formulas, as a user's script would: their powers outgrow any fixed width.
#include "frontend/model.h"
#include "tests/harness.h"

#include <stdlib.h>

enum { SETTINGS_TRIED = 20, MOST_SYMBOLS = 3 };

typedef struct {
  const char *name;
  int least, most, step;
} Symbol;

static const char CHECK[] =
    "def check(key, formula, actual):\n"
    "  value = eval(formula, {}, settings)\n"
    "  assert type(value) is int and value == actual, (settings, key, actual, value, formula)\n";

// Every integer of `actual` must be the value of the formula in the same place.
static void add_checks(Text *script, const Tree *formulas, const Tree *actual) {
  assert_non_null(formulas);
  if (actual->kind == TREE_INTEGER) {
    text_printf(script, "check('%s', '%s', %s)\n", actual->key ? actual->key : "a size",
                tree_text(test_arena(), formulas), tree_text(test_arena(), actual));
  }
  if (!tree_is_branch(actual)) {
    return;
  }
  const Tree *next = tree_first(formulas);
  for (const Tree *child = tree_first(actual); child; child = child->next) {
    add_checks(script, child->key ? tree_get(formulas, child->key) : next, child);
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
  Text script = text_new(test_arena());
  text_add(&script, CHECK);
  uint64_t state = 1;
  for (int round = 0; round < SETTINGS_TRIED; round++) {
    Text flags = text_new(test_arena());
    text_add(&script, "settings = {");
    for (int i = 0; i < names.count; i++) {
      Symbol symbol = symbols[i];
      int choices = (symbol.most - symbol.least) / symbol.step + 1;
      int value = symbol.least + symbol.step * random_below(&state, choices);
      text_printf(&flags, "-D %s=%d ", symbol.name, value);
      text_printf(&script, "'%s': %d, ", symbol.name, value);
    }
    text_add(&script, "}\n");
    report = run_netc_ok(source, "--format csv %s%s", flags.bytes, model).report;
    for (int i = 0; i < kept.count; i++) {
      add_checks(&script, kept.items[i], report_at(report, parts[i]));
    }
  }
  const char *path = test_write("formulas.py", script.bytes);
  assert_int_equal(system(string_format(test_arena(), "python3 -S '%s'", path)), 0);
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
