// `moe`. The expert's `def` runs once, on one token, into a graph of its own whose weights are
// inputs. Then every expert gets those weights, under NAME.0, NAME.1 and so on.
#include "frontend/net/evaluator.h"
#include "ir/ops/sequences.h"

#include <string.h>

enum {
  X_ARGUMENT,
  GATES_ARGUMENT,
  INDICES_ARGUMENT,
  EXPERT_ARGUMENT,
  COUNT_ARGUMENT,
  REST_ARGUMENT,
  WEIGH_ARGUMENT
};
enum { TENSOR_ARGUMENTS = EXPERT_ARGUMENT };

static bool run_expert(Evaluator *ev, const Invocation *call) {
  Builder *b = &ev->work->builder;
  const Function *function = call->arguments[EXPERT_ARGUMENT].function;
  Type tokens = call->arguments[X_ARGUMENT].tensor->type;
  b->span = call->span;
  Value *token =
      ir_input(b, "token", type_of(tokens.dtype, SHAPE(size_of(1), shape_dim(tokens.shape, -1))));
  Datum first = datum_tensor(token);
  Datum arguments = b->failed ? FAILED
                              : apply_operator(ev, OPERATOR_ADD, datum_list(&first, 1),
                                               call->arguments[REST_ARGUMENT], call->span);
  Datum result = ok(arguments) ? call_with(ev, function, arguments, call->span) : FAILED;
  if (ok(result) && result.kind != DATUM_TENSOR) {
    return fail_kind(ev, result, "an expert's result", "one tensor", call->span);
  }
  Value *output = NULL;
  if (!ok(result) || !to_operands(ev, "'return'", &result, 1, call->span, &output)) {
    return false;
  }
  ir_output(b, "result", output);
  return !b->failed;
}

static bool elaborate_expert(Evaluator *ev, const Invocation *call, Workspace *expert) {
  Graph *graph = graph_new(ev->request->arena, call->arguments[EXPERT_ARGUMENT].function->name);
  graph->training = ev->request->training;
  Level top = {.name = "", .id = ++ev->level_count};
  *expert = (Workspace){builder_new(graph, ev->diags, ev->limits), &top, .is_expert = true};
  Workspace *outer = ev->work;
  ev->work = expert;
  bool fine = spend(ev, 256, call->span) && run_expert(ev, call);
  ev->work = outer;
  expert->level = NULL;
  return fine && spend(ev, 32 * (int64_t)graph->nodes.count, call->span);
}

static bool add_expert_weights(Evaluator *ev, const Workspace *expert, int64_t number, Span span,
                               Value **values) {
  for (int i = 0; i < expert->expert_weights.count; i++) {
    ExpertWeight wanted = expert->expert_weights.items[i];
    const char *leaf = string_format(ev->arena, "%lld.%s", (long long)number, wanted.weight.name);
    wanted.weight.name = level_path(ev, leaf, span);
    wanted.weight.of_expert = true;
    Datum made = wanted.weight.name ? add_weight(ev, wanted.weight, wanted.type, span) : FAILED;
    if (!ok(made)) {
      return false;
    }
    values[i] = made.tensor;
  }
  return true;
}

// `values` has those of the first expert, and gets the others. A name is made without printf, which
// would take a tenth of the time of a large model.
static bool copy_first_expert(Evaluator *ev, const Workspace *expert, int64_t experts,
                              const char *path, Span span, Value **values) {
  Builder *b = weights_builder(ev);
  int each = expert->expert_weights.count, count = ((int)experts - 1) * each;
  Weight *weights = NEW_ARRAY(ev->request->arena, Weight, count);
  size_t outer = strlen(path);
  const char *number = NULL;
  for (int i = 0; i < count && !b->failed; i++) {
    number = i % each ? number : wide_text(ev->arena, 1 + i / each);
    const char *leaf = expert->expert_weights.items[i % each].weight.name;
    size_t size = outer + strlen(number) + strlen(leaf) + sizeof "..";
    if (!spend(ev, 12 + (int64_t)size / 8, span)) {
      return false;
    }
    char *name = arena_alloc(ev->request->arena, size, 1), *end = stpcpy(name, path);
    if (outer) {
      *end++ = '.';
    }
    end = stpcpy(end, number);
    *end++ = '.';
    stpcpy(end, leaf);
    weights[i] = *value_weight(values[i % each]);
    weights[i].name = name;
    values[each + i] = ir_weight_like(b, &weights[i], values[i % each]);
  }
  leave_unlisted(ev, path, values + each, count, span);
  return !b->failed;
}

static bool add_all_weights(Evaluator *ev, const Workspace *expert, int64_t experts, Span span,
                            Value **values) {
  int each = expert->expert_weights.count;
  const char *path = level_path(ev, NULL, span);
  bool copies = path && !ev->work->is_expert && numbers_are_free(ev, path);
  bool fine = path != NULL;
  for (int64_t i = 0; fine && i < (copies ? 1 : experts); i++) {
    fine = add_expert_weights(ev, expert, i, span, values + i * each);
  }
  return fine && (!copies || copy_first_expert(ev, expert, experts, path, span, values));
}

static Datum builtin_moe(Evaluator *ev, const Invocation *call) {
  if (call->arguments[X_ARGUMENT].tensor->type.shape.rank == 0) {
    return fail(ev, call->span, "moe takes tokens [..., features], not a scalar");
  }
  Workspace expert;
  MoeAttrs attrs = {.weigh_inputs = call->arguments[WEIGH_ARGUMENT].integer};
  if (!to_integer(ev, call->arguments[COUNT_ARGUMENT], "num_experts", call->span,
                  &attrs.num_experts) ||
      !elaborate_expert(ev, call, &expert)) {
    return FAILED;
  }
  attrs.expert = expert.builder.graph;
  int each = expert.expert_weights.count;
  if (!within(ev, LIMIT_OPS, (Wide)attrs.num_experts * (each ? each : 1), call->span)) {
    return FAILED;
  }
  int count = TENSOR_ARGUMENTS + (int)attrs.num_experts * each;
  Value **inputs = NEW_ARRAY(ev->arena, Value *, count);
  bool fine = to_operands(ev, "moe", call->arguments, TENSOR_ARGUMENTS, call->span, inputs) &&
              (!each || add_all_weights(ev, &expert, attrs.num_experts, call->span,
                                        inputs + TENSOR_ARGUMENTS));
  return fine ? add_node(ev, &op_moe, &attrs, inputs, count, call->span) : FAILED;
}

const Builtin expert_builtins[] = {
    {.name = "moe",
     .parameters = "x: tensor, gates: tensor, indices: tensor, expert: function, num_experts: "
                   "count, *rest, weigh_inputs: bool = false",
     .run = builtin_moe,
     .takes_name = true},
    {0},
};
