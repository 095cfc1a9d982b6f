// A model grows by one recipe at a time. netc's front end says whether the new line is valid, and
// what shape it has.
#include "tests/property/random_model.h"

#include "frontend/model.h"
#include "ir/op.h"
#include "tests/harness.h"
#include "tests/property/recipes.h"

#include <string.h>

enum { MOST_LINES = 12, MOST_ATTEMPTS = 100, HIGHEST_RANK = 6 };

typedef struct {
  RandomModel model;
  uint64_t state;
  bool wide;
  int x;         // The variable that the line goes on from.
  Variable line; // Being written.
} Writer;

static int64_t one_of(Writer *w, Ints choices) {
  return choices.items[random_below(&w->state, choices.count)];
}

static int64_t random_channels(Writer *w) {
  return one_of(w, w->wide ? INTS(3, 16, 24, 32, 33, 48, 64, 64, 67, 96, 128, 130)
                           : INTS(1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 17));
}

static int64_t random_extent(Writer *w) {
  return one_of(w, w->wide ? INTS(1, 6, 7, 8, 12, 13, 14, 16, 19, 28, 33)
                           : INTS(1, 2, 3, 4, 5, 6, 7, 9, 11));
}

static Shape shape_of(const Writer *w, int variable) {
  return w->model.variables.items[variable].shape;
}

static int add_input(Writer *w, Shape shape) {
  list_push(w->model.arena, &w->model.variables, (Variable){.shape = shape});
  return w->model.variables.count - 1;
}

static int other_like_x(Writer *w) {
  int count = w->model.variables.count;
  int start = random_below(&w->state, count);
  for (int i = 0; i < count; i++) {
    int other = (start + i) % count;
    if (other != w->x && shape_equal(shape_of(w, other), shape_of(w, w->x))) {
      return other;
    }
  }
  return random_below(&w->state, 2) ? w->x : add_input(w, shape_of(w, w->x));
}

static void write_placeholder(Writer *w, char letter, Text *out) {
  int rank = shape_of(w, w->x).rank;
  if (strchr("xyi", letter)) {
    int variable = w->x;
    if (letter != 'x') {
      variable = letter == 'y' ? other_like_x(w) : add_input(w, shape_of(w, w->x));
    }
    list_push(w->model.arena, &w->line.operands, variable);
    text_printf(out, "t%d", variable);
  } else if (letter == 'N' || letter == 'd') {
    text_printf(out, "%d", letter == 'N' ? rank - 2 : random_below(&w->state, 2 * rank) - rank);
  } else {
    text_printf(out, "%d", (int)(letter == 'c' ? random_channels(w) : random_extent(w)));
  }
}

// As opposed to a comparison.
static bool opens_list(const char *at) {
  return at[0] == '<' && at[1] != ' ' && at[1] != '=';
}

// The '|' or `closer` that ends the alternative at `at`.
static const char *alternative_end(const char *at, char closer) {
  while (*at != '|' && *at != closer) {
    if (*at == '{' || opens_list(at)) {
      char inner = *at == '{' ? '}' : '>';
      while (*at != inner) {
        at = alternative_end(at + 1, inner);
      }
    }
    at++;
  }
  return at;
}

static void write_text(Writer *w, const char *at, const char *end, Text *out);

// Gives the place of the closing bracket.
static const char *write_choice(Writer *w, const char *opener, Text *out) {
  char closer = *opener == '{' ? '}' : '>';
  LIST(const char *) marks = {0};
  list_push(w->model.arena, &marks, opener);
  while (*marks.items[marks.count - 1] != closer) {
    const char *end = alternative_end(marks.items[marks.count - 1] + 1, closer);
    list_push(w->model.arena, &marks, end);
  }
  int chosen = random_below(&w->state, marks.count - 1);
  write_text(w, marks.items[chosen] + 1, marks.items[chosen + 1], out);
  return marks.items[marks.count - 1];
}

static void write_text(Writer *w, const char *at, const char *end, Text *out) {
  for (; at < end; at++) {
    if (*at == '$') {
      write_placeholder(w, *++at, out);
    } else if (*at == '{') {
      at = write_choice(w, at, out);
    } else if (opens_list(at)) {
      const char *opener = at;
      for (int axis = 2; axis < shape_of(w, w->x).rank; axis++) {
        text_add(out, axis == 2 ? "[" : ", ");
        at = write_choice(w, opener, out);
      }
      text_add_char(out, ']');
    } else {
      text_add_char(out, *at);
    }
  }
}

static const Recipe *random_recipe(Writer *w, int rank) {
  const Recipe *chosen = NULL;
  int total = 0;
  for (const Recipe *recipe = recipes; recipe->text; recipe++) {
    if (recipe->rank == ANY_RANK || recipe->rank == rank ||
        (recipe->rank == SPATIAL && rank >= 3 && rank <= 5)) {
      total += recipe->weight;
      chosen = random_below(&w->state, total) < recipe->weight ? recipe : chosen;
    }
  }
  return chosen;
}

static bool is_affordable(const Writer *w, Arena *arena, const Graph *graph) {
  Calc calc = {.arena = arena};
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.items[i];
    if (node_cost(&calc, node).flops.value > (w->wide ? 60000000 : 1000000) ||
        shape_element_count(node_shape(node)) > (w->wide ? 300000 : 20000)) {
      return false;
    }
  }
  return true;
}

// Gives the last variable its shape, unless it is of no use.
static bool check_last_line(Writer *w) {
  int count = w->model.variables.count;
  const char *text = random_model_text(&w->model, count - 1, count);
  Arena *arena = arena_child(w->model.arena);
  Limits limits = limits_standard();
  Diags diags = {.arena = arena};
  ModelRequest request = {.arena = arena, .diags = &diags, .limits = &limits};
  const Graph *graph = net_load(&request, &(Source){"random.net", text, strlen(text)});
  bool useful = graph && is_affordable(w, arena, graph);
  if (useful) {
    Shape shape = graph->outputs.items[0].value->type.shape;
    useful = shape.rank >= 1 && shape.rank <= HIGHEST_RANK && shape_element_count(shape) > 0;
    w->model.variables.items[count - 1].shape = shape_copy(w->model.arena, shape);
  }
  arena_free(arena);
  return useful;
}

static bool try_line(Writer *w) {
  int count = w->model.variables.count;
  w->x = random_below(&w->state, 5) ? count - 1 : random_below(&w->state, count);
  w->line = (Variable){0};
  const char *recipe = random_recipe(w, shape_of(w, w->x).rank)->text;
  Text text = text_new(w->model.arena);
  write_text(w, recipe, recipe + strlen(recipe), &text);
  w->line.expression = text.bytes;
  list_push(w->model.arena, &w->model.variables, w->line);
  if (!check_last_line(w)) {
    w->model.variables.count = count;
  }
  return w->model.variables.count > count;
}

static Shape random_input_shape(Writer *w) {
  int rank = (int)one_of(w, INTS(1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5));
  bool is_sequence = rank < 5 && random_below(&w->state, rank == 4 ? 5 : 2) == 0;
  int64_t dims[5] = {one_of(w, INTS(1, 1, 2, 3))};
  for (int axis = rank > 2; axis < rank; axis++) {
    bool holds_channels = axis == (is_sequence || rank < 3 ? rank - 1 : 1);
    dims[axis] = holds_channels ? random_channels(w) : random_extent(w);
    if (rank > 3 && !holds_channels && axis == (is_sequence ? 1 : rank - 3)) {
      dims[axis] = 1 + random_below(&w->state, 4);
    }
  }
  return shape_from_ints(w->model.arena, (Ints){rank, dims});
}

RandomModel random_model(Arena *arena, uint64_t seed, bool wide) {
  Writer w = {.model = {.arena = arena}, .state = seed * 0x2545f4914f6cdd1d, .wide = wide};
  while (w.model.variables.count < 2) {
    w.model.variables.count = 0;
    add_input(&w, random_input_shape(&w));
    int lines = 1 + random_below(&w.state, MOST_LINES);
    for (int attempt = 0; attempt < MOST_ATTEMPTS && lines > 0; attempt++) {
      lines -= try_line(&w);
    }
  }
  return w.model;
}

const char *random_model_text(const RandomModel *model, int begin, int end) {
  Arena *arena = model->arena;
  const Variable *variables = model->variables.items;
  bool *used = NEW_ARRAY(arena, bool, end);
  Text body = text_new(arena);
  for (int i = begin; i < end; i++) {
    if (variables[i].expression) {
      text_printf(&body, "  t%d = %s\n", i, variables[i].expression);
    }
    for (int operand = 0; operand < variables[i].operands.count; operand++) {
      used[variables[i].operands.items[operand]] = true;
    }
  }
  StringList inputs = {0};
  StringList outputs = {0};
  for (int i = 0; i < end; i++) {
    bool is_computed = i >= begin && variables[i].expression;
    if (used[i] && !is_computed) {
      list_push(arena, &inputs,
                string_format(arena, "t%d: f32%s", i, shape_text(arena, variables[i].shape)));
    } else if (!used[i] && is_computed) {
      list_push(arena, &outputs, string_format(arena, "t%d", i));
    }
  }
  Text text = text_new(arena);
  for (const char *const *def = recipe_defs; *def; def++) {
    const char *name = *def + strlen("def ");
    if (strstr(body.bytes, string_copy(arena, name, strcspn(name, "(")))) {
      text_add(&text, *def);
    }
  }
  text_printf(&text, "net m(%s) {\n%s  return %s\n}\n",
              string_join(arena, inputs.items, inputs.count, ", "), body.bytes,
              string_join(arena, outputs.items, outputs.count, ", "));
  return text.bytes;
}
