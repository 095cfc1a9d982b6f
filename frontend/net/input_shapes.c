// `--shape` for a `net`. A dimension that is written as a `param`'s name sets that param, as `-D`
// would. Each input is then held to its shape, so that no other is ever counted.
#include "frontend/net/evaluator.h"

static bool given_shape(Evaluator *ev, const Parameter *input, Span span, Shape *shape) {
  Define given = {input->name->text, define_value(ev->request->input_shapes, input->name->text)};
  return input_shape_parse(ev->arena, given, ev->diags, span, shape) &&
         (shape->rank == input->dims.count ||
          ok(fail(ev, span, "the input '%s' has %d axes, but --shape gives %d", given.name,
                  input->dims.count, shape->rank)));
}

static bool is_own_constant(const Module *root, const char *name) {
  for (const Statement *item = root->syntax->statements.first; item; item = item->next) {
    if (item->kind == STATEMENT_ASSIGN && item->target->kind == EXPR_NAME &&
        string_equal(item->target->text, name)) {
      return true;
    }
  }
  return false;
}

// A family keeps its params in a record, under their own names.
static bool may_name_param(const Evaluator *ev, const Expr *dim) {
  return dim->kind == EXPR_NAME || (dim->kind == EXPR_ATTRIBUTE && ev->request->config);
}

static bool choose_for_input(Evaluator *ev, const Module *root, const Parameter *input) {
  Span span = {root->source, input->name->range.begin, .end = input->name->range.end};
  Shape shape;
  if (!given_shape(ev, input, span, &shape)) {
    return false;
  }
  const Size *wanted = shape.dims;
  for (const Expr *dim = input->dims.first; dim; dim = dim->sibling, wanted++) {
    if (!may_name_param(ev, dim) || is_own_constant(root, dim->text)) {
      continue;
    }
    const char *value = wide_text(ev->arena, wanted->value);
    const char *earlier = define_value(ev->shape_settings, dim->text);
    if (earlier && !string_equal(earlier, value)) {
      return ok(fail(ev, (Span){root->source, dim->range.begin, .end = dim->range.end},
                     "--shape would need '%s' to be both %s and %s", dim->text, earlier, value));
    }
    list_push(ev->arena, &ev->shape_settings, (Define){dim->text, value});
  }
  return true;
}

static bool require_input(Evaluator *ev, const Module *root, const Definition *net,
                          const char *name) {
  StringList names = {0};
  for (int i = 0; i < net->parameters.count; i++) {
    if (string_equal(net->parameters.items[i].name->text, name)) {
      return true;
    }
    list_push(ev->arena, &names, net->parameters.items[i].name->text);
  }
  fail(ev, (Span){root->source, net->range.begin, .end = net->range.end},
       "--shape names '%s', but the model has no such input", string_printable(ev->arena, name));
  return names.count > 0 &&
         ok(hint(ev, "it has %s", string_join(ev->arena, names.items, names.count, ", ")));
}

bool shapes_choose_settings(Evaluator *ev, const Module *root, const Definition *net) {
  DefineList shapes = ev->request->input_shapes;
  bool fine = true;
  for (int i = 0; fine && i < shapes.count; i++) {
    fine = require_input(ev, root, net, shapes.items[i].name);
  }
  for (int i = 0; fine && i < net->parameters.count; i++) {
    const Parameter *input = &net->parameters.items[i];
    fine = !define_value(shapes, input->name->text) || choose_for_input(ev, root, input);
  }
  return fine;
}

// A constant from one import may hide the `param` of another, which then must not have been set.
static bool sets_hidden_param(const Evaluator *ev, const Expr *dim) {
  const Binding *binding = map_get(&ev->frame->module->bindings, dim->text);
  return binding && !binding->is_param && define_value(ev->shape_settings, dim->text) &&
         map_get(&ev->settings, dim->text) && !define_value(ev->request->defines, dim->text);
}

static bool check_dimension(Evaluator *ev, const char *input, const Expr *dim, Size actual,
                            Size wanted) {
  Span span = span_at(ev, dim->range);
  bool is_name = may_name_param(ev, dim);
  if (is_name && sets_hidden_param(ev, dim)) {
    return ok(
        fail(ev, span, "--shape cannot set '%s', which is both a constant and a param", dim->text));
  }
  if (actual.value == wanted.value) {
    return true;
  }
  fail(ev, span, "this dimension of '%s' is %s, but --shape asks for %s", input,
       wide_text(ev->arena, actual.value), wide_text(ev->arena, wanted.value));
  return ok(is_name && define_value(ev->request->defines, dim->text)
                ? hint(ev, "-D or --sweep also sets '%s'", dim->text)
                : hint(ev, "--shape sets a dimension that is written as a param's name; for a "
                           "formula, set its params with -D"));
}

bool shapes_check_input(Evaluator *ev, const Parameter *input, Shape shape) {
  const char *name = input->name->text;
  if (!define_value(ev->request->input_shapes, name)) {
    return true;
  }
  Shape wanted;
  bool fine = given_shape(ev, input, span_at(ev, input->name->range), &wanted);
  int axis = 0;
  for (const Expr *dim = input->dims.first; fine && dim; dim = dim->sibling, axis++) {
    fine = check_dimension(ev, name, dim, shape.dims[axis], wanted.dims[axis]);
  }
  return fine;
}
