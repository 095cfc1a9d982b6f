#include "driver/running/program.h"

#include "formats/tensor_file.h"
#include "passes/transform/rewrite.h"

Machine *program_machine(Session *session) {
  Target target;
  if (!session_target(session, &target)) {
    return NULL;
  }
  if (*target.cpu && !session->options.emit) {
    diag_note(session->diags, NOWHERE,
              "the tiles are chosen for %s, but the instructions that run are this machine's",
              target.cpu);
  }
  return machine_open(session->arena, &target, session->diags);
}

static bool check_input_names(Session *session, const Graph *graph) {
  StringList names = {0};
  for (int i = 0; i < graph->inputs.count; i++) {
    list_push(session->arena, &names, graph->inputs.items[i]->node->name);
  }
  for (int i = 0; i < session->options.inputs.count; i++) {
    const char *name = session->options.inputs.items[i].name;
    bool known = false;
    for (int j = 0; j < names.count; j++) {
      known |= string_equal(names.items[j], name);
    }
    if (!known) {
      Diagnostic *error = diag_error(session->diags, NOWHERE, "the model has no input '%s'", name);
      if (names.count > 0) {
        diag_hint(error, "its inputs are %s",
                  string_join(session->arena, names.items, names.count, ", "));
      }
      return false;
    }
  }
  return true;
}

bool program_open(Session *session, const Graph *model, Program *program) {
  const Options *options = &session->options;
  *program = (Program){.session = session, .model = model};
  program->graph = model ? session_graph_to_run(session, model, &program->backward) : NULL;
  if (!program->graph || !check_input_names(session, program->graph)) {
    return false;
  }
  program->weights = weights_open(session->arena, model, options->weights, (uint64_t)options->seed,
                                  session->diags, &options->limits);
  return program->weights != NULL;
}

Plan *program_plan(Session *session, Arena *arena, const Graph *graph, const Target *target,
                   CodePath path) {
  const Limits *limits = &session->options.limits;
  return path == PATH_PLAIN ? plan_plain(arena, graph, target, session->diags, limits)
                            : plan_tuned(arena, graph, target, session->diags, limits);
}

CodePath program_path(const Session *session) {
  return session->options.plain ? PATH_PLAIN : PATH_TUNED;
}

// Null if the input is to be random.
static const char *input_path(const Session *session, const Value *input) {
  const DefineList *given = &session->options.inputs;
  for (int i = given->count - 1; i >= 0; i--) {
    if (string_equal(given->items[i].name, input->node->name)) {
      return given->items[i].value;
    }
  }
  return NULL;
}

static bool fill_inputs(const Program *program, Executor *executor, Arena *scratch) {
  Session *session = program->session;
  const Limits *limits = &session->options.limits;
  const Graph *primitives = NULL;
  for (int i = 0; i < program->graph->inputs.count; i++) {
    const Value *input = program->graph->inputs.items[i];
    const char *path = input_path(session, input);
    if (path) {
      Tensor tensor;
      if (!npy_read(scratch, path, &tensor, session->diags, limits) ||
          !input_fill(input, tensor, path, executor_input(executor, i), session->diags)) {
        return false;
      }
      continue;
    }
    if (!primitives) {
      primitives = graph_decompose(scratch, program->graph, NULL, NULL, session->diags, limits);
    }
    if (!primitives) {
      return false;
    }
    input_fill_random(primitives, i, (uint64_t)session->options.seed, executor_input(executor, i));
  }
  return true;
}

bool program_start(const Program *program, const Machine *machine, CodePath path, ExecuteMode mode,
                   Instance *instance) {
  Session *session = program->session;
  double start = clock_seconds();
  Arena *arena = arena_child(session->arena);
  *instance = (Instance){.arena = arena};
  instance->plan = program_plan(session, arena, program->graph, &machine->target, path);
  if (!instance->plan) {
    return false;
  }
  instance->executor = executor_new(arena, machine, instance->plan, program->weights, mode,
                                    session->diags, &session->options.limits);
  instance->compile_seconds = clock_seconds() - start;
  return instance->executor && fill_inputs(program, instance->executor, arena);
}

Wide program_flops(const Program *program) {
  Calc calc = {.arena = program->session->arena};
  Wide flops = 0;
  for (int i = 0; i < program->graph->nodes.count; i++) {
    flops = wide_add(flops, node_cost(&calc, program->graph->nodes.items[i]).flops.value);
  }
  return flops;
}

const Tensor *instance_outputs(const Instance *instance) {
  const Graph *graph = instance->plan->graph;
  Tensor *outputs = NEW_ARRAY(instance->arena, Tensor, graph->outputs.count);
  for (int i = 0; i < graph->outputs.count; i++) {
    Type type = graph->outputs.items[i].value->type;
    type.dtype = dtype_at_run_time(type.dtype);
    outputs[i] = (Tensor){type, executor_output(instance->executor, i)};
  }
  return outputs;
}

const char *phase_name(Phase phase) {
  static const char *const names[PHASE_COUNT] = {"forward", "loss", "loss_backward", "backward",
                                                 "update"};
  return names[phase];
}
