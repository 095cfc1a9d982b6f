// `moe`. The expert's `def` runs once, on one token, into a graph of its own whose weights are
// inputs. Then every expert gets those weights, under NAME.0, NAME.1 and so on.
#include "frontend/net/evaluator.h"
#include "ir/ops/sequences.h"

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
  bool fine = to_operands(ev, "moe", call->arguments, TENSOR_ARGUMENTS, call->span, inputs);
  for (int64_t i = 0; fine && each && i < attrs.num_experts; i++) {
    fine = add_expert_weights(ev, &expert, i, call->span, inputs + TENSOR_ARGUMENTS + i * each);
  }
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
