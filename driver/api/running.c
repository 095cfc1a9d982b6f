// Compiling the loaded model and running it on the caller's data.
#include "driver/api/handle.h"

#include "driver/running/setup.h"

typedef struct Compiled {
  Executor *executor;
  LIST(NetcTensor) inputs, outputs;
} Compiled;

static NetcTensor describe(Arena *arena, const char *name, const Placed *tensor, const void *data) {
  return (NetcTensor){.name = name,
                      .dtype = dtype_name(tensor->dtype),
                      .rank = tensor->rank,
                      .shape = COPY_ARRAY(arena, int64_t, tensor->dims, tensor->rank),
                      .data = (void *)data,
                      .bytes = (size_t)placed_elements(tensor) * dtype_bytes(tensor->dtype)};
}

static Compiled *compile_model(Arena *arena, const Loaded *loaded, Session *session) {
  const Options *options = &session->options;
  Diags *diags = session->diags;
  const Limits *limits = COPY_ARRAY(arena, Limits, &options->limits, 1);
  Cpu cpu;
  if (!session_is_for_cpu(session) || !session_cpu(session, &cpu)) {
    return NULL;
  }
  const Graph *graph = loaded->graph;
  const Target *target = &target_cpu;
  Weights *weights =
      weights_open(arena, loaded->model, options->weights, (uint64_t)options->seed, diags, limits);
  const Plan *plan = weights ? plan_graph(arena, graph, target, &cpu, diags, limits) : NULL;
  const Device *device = plan ? device_open(arena, target, &cpu, diags) : NULL;
  Executor *executor =
      device ? executor_new(arena, device, plan, weights, EXECUTE_FAST, diags, limits) : NULL;
  if (!executor) {
    return NULL;
  }
  Compiled *compiled = NEW(arena, Compiled);
  compiled->executor = executor;
  for (int i = 0; i < graph->inputs.count; i++) {
    list_push(arena, &compiled->inputs,
              describe(arena, graph->inputs.items[i]->node->name, &plan->inputs.items[i],
                       executor_input(executor, i)));
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    list_push(arena, &compiled->outputs,
              describe(arena, graph->outputs.items[i].name, &plan->outputs.items[i],
                       executor_output(executor, i)));
  }
  return compiled;
}

static Status compile(Netc *netc, Session *session, void *context) {
  (void)context;
  if (!require_model(netc, session)) {
    return STATUS_BAD_USAGE;
  }
  Loaded *loaded = &netc->loaded;
  arena_free(loaded->compiled_arena);
  loaded->compiled = NULL;
  loaded->compiled_arena = NULL;
  loaded->compiled_arena = arena_child(loaded->session.arena);
  loaded->compiled = compile_model(loaded->compiled_arena, loaded, session);
  return loaded->compiled ? STATUS_OK : STATUS_BAD_INPUT;
}

NetcStatus netc_compile(Netc *netc) {
  return api_call(netc, compile, NULL);
}

const NetcTensor *netc_input(const Netc *netc, int index) {
  const Compiled *compiled = netc->loaded.compiled;
  return compiled && index >= 0 && index < compiled->inputs.count ? &compiled->inputs.items[index]
                                                                  : NULL;
}

const NetcTensor *netc_output(const Netc *netc, int index) {
  const Compiled *compiled = netc->loaded.compiled;
  return compiled && index >= 0 && index < compiled->outputs.count ? &compiled->outputs.items[index]
                                                                   : NULL;
}

static Status run(Netc *netc, Session *session, void *context) {
  (void)context;
  if (!netc->loaded.compiled) {
    return fail_usage(session, "no model is compiled: call netc_compile first");
  }
  return executor_run(netc->loaded.compiled->executor, session->diags) ? STATUS_OK
                                                                       : STATUS_BAD_INPUT;
}

NetcStatus netc_run(Netc *netc) {
  return api_call(netc, run, NULL);
}
