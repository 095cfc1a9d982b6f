// --run: compiles the model, runs it once, and writes or summarises its outputs.
#include "driver/running/generating.h"
#include "formats/tensor_file.h"
#include "report/sizes.h"

#include <math.h>

enum { VALUES_SHOWN = 4 };

static void summarise(Tree *results, const char *name, Tensor tensor) {
  Tree *row = tree_add_map(results, NULL);
  tree_add_string(row, "name", name);
  tree_add_string(row, "dtype", dtype_name(tensor.type.dtype));
  tree_add_shape(row, "shape", tensor.type.shape);
  int64_t count = shape_element_count(tensor.type.shape);
  if (count == 0) {
    return;
  }
  double least = NAN, most = NAN, sum = 0;
  for (int64_t i = 0; i < count; i++) {
    double value = element_as_real(tensor.type.dtype, tensor.data, i);
    least = fmin(least, value);
    most = fmax(most, value);
    sum += value;
  }
  tree_add_real(row, "min", least);
  tree_add_real(row, "mean", sum / (double)count);
  tree_add_real(row, "max", most);
  Tree *first = tree_add_list(row, "first");
  for (int64_t i = 0; i < count && i < VALUES_SHOWN; i++) {
    if (dtype_is_float(tensor.type.dtype)) {
      tree_add_real(first, NULL, element_as_real(tensor.type.dtype, tensor.data, i));
    } else {
      tree_add_integer(first, NULL, (Wide)element_as_number(tensor.type.dtype, tensor.data, i));
    }
  }
}

static bool run_once(Session *session, const Program *program, const Device *device,
                     TensorList *results) {
  Instance instance;
  if (!program_start(program, device, session_target(session), EXECUTE_FAST, &instance) ||
      !executor_run(instance.executor, session->diags)) {
    return false;
  }
  const Tensor *outputs = instance_outputs(&instance);
  for (int i = 0; i < program->graph->outputs.count; i++) {
    list_push(session->arena, results,
              (NamedTensor){.name = program->graph->outputs.items[i].name, .tensor = outputs[i]});
  }
  return true;
}

static void warn_of_random_caches(Session *session, const Program *program) {
  MemoryList memories = graph_memories(session->arena, program->model);
  StringList random = weights_left_random(program->weights, program->model);
  for (int i = 0; i < random.count; i++) {
    if (memory_index(memories, random.items[i]) >= 0) {
      diag_hint(diag_warning(session->diags, NOWHERE,
                             "the new tokens follow random past positions, as in '%s'",
                             random.items[i]),
                "give the whole prompt with past=0, or the caches with --weights");
      return;
    }
  }
}

static bool generate(Session *session, const Program *program, const Device *device,
                     TensorList *results) {
  Generator generator;
  warn_of_random_caches(session, program);
  if (!generating_begin(session, program, device, &generator) ||
      !generating_finish(session, device, &generator)) {
    return false;
  }
  list_push(session->arena, results,
            (NamedTensor){.name = GENERATED_OUTPUT, .tensor = generator.ids});
  return true;
}

Status mode_run(Session *session) {
  Program program;
  if (!session_program(session, session_model(session), &program)) {
    return STATUS_BAD_INPUT;
  }
  const Graph *graph = program.graph;
  const StringList *paths = &session->options.outputs;
  if (paths->count > graph->outputs.count) {
    diag_error(session->diags, NOWHERE, "--output is given %d times, but the model has %d output%s",
               paths->count, graph->outputs.count, graph->outputs.count == 1 ? "" : "s");
    return STATUS_BAD_USAGE;
  }
  Device *device = session_device(session);
  TensorList given = {0};
  if (!device || !(session->generation ? generate : run_once)(session, &program, device, &given)) {
    return STATUS_BAD_INPUT;
  }
  tree_add_integer(session->report, "schema", 1);
  tree_add_string(session->report, "net", program.model->name);
  tree_add_string(session->report, "math", math_name(device->cpu.math));
  Tree *results = tree_add_list(session->report, "results");
  for (int i = 0; i < given.count; i++) {
    if (i < paths->count &&
        !npy_write(session->arena, paths->items[i], given.items[i].tensor, session->diags)) {
      return STATUS_BAD_INPUT;
    }
    summarise(results, given.items[i].name, given.items[i].tensor);
  }
  return STATUS_OK;
}
