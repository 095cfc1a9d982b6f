// Every step is bound once to its kernel and its addresses, so that a run is a list of launches.
#include "runtime/executor.h"

#include "ir/sources.h"
#include "runtime/buffers.h"

#include <inttypes.h>

enum { LARGE_MODEL_BYTES = 8 << 20 };

struct Executor {
  Arena *arena;
  const Device *device;
  const Plan *plan;
  Buffers *buffers;
  Module *module;
  Launch *launches;            // By step.
  LIST(const Buffer *) viewed; // Inputs, outputs and the weights that the caller has asked for.
};

// About a microsecond of work, which is what handing some of it to another core costs.
static bool is_tiny(Work work) {
  return work.flops < 4e4 && work.bytes < 3e4;
}

static bool bind(Executor *executor, Arena *arena, const Step *step, Launch *launch, Diags *diags) {
  void **arguments = NEW_ARRAY(arena, void *, step->argument_count);
  for (int i = 0; i < step->argument_count; i++) {
    uint8_t *address = buffers_acquire(executor->buffers, step->arguments[i].buffer, diags);
    if (!address) {
      return false;
    }
    arguments[i] = address + step->arguments[i].byte_offset;
  }
  *launch = (Launch){step->kernel, arguments, is_tiny(step->work)};
  return true;
}

static const Node *indexing_node(const Group *group) {
  for (int i = 0; i < group->nodes.count; i++) {
    Primitive primitive = group->nodes.items[i]->op->primitive;
    if (primitive == PRIMITIVE_GATHER || primitive == PRIMITIVE_SCATTER) {
      return group->nodes.items[i];
    }
  }
  return group->nodes.items[0];
}

static bool check_guards(const Executor *executor, const Step *step, Diags *diags) {
  for (int i = 0; i < step->argument_count; i++) {
    if (!buffers_is_intact(executor->buffers, step->arguments[i].buffer)) {
      return diag_fail(diags, step->group->nodes.items[0]->origin->span,
                       "internal error: kernel %s stored past the end of its argument %d",
                       step->kernel->name, i);
    }
  }
  return true;
}

static bool launch_steps(Executor *executor, const Step *steps, const Launch *launches, int count,
                         Completion *completion, Diags *diags) {
  *completion = (Completion){.ends = completion->ends};
  if (!executor->device->launch(executor->module, launches, count, completion, diags)) {
    return false;
  }
  if (completion->faulted) {
    const Node *row = indexing_node(steps[completion->faulted - launches].group)->origin;
    return diag_fail(diags, row->span,
                     "index %" PRId64 " is out of range for a dimension of size %" PRId64 " in %s",
                     completion->fault_index, completion->fault_size, row->op->name);
  }
  for (int s = 0; executor->device->guarded && s < count; s++) {
    if (!check_guards(executor, &steps[s], diags)) {
      return false;
    }
  }
  return true;
}

static bool prepare(Executor *executor, Diags *diags) {
  const StepList *steps = &executor->plan->prepare;
  Arena *scratch = arena_child(executor->arena);
  bool ok = true;
  for (int s = 0; ok && s < steps->count; s++) {
    const Step *step = &steps->items[s];
    Launch launch;
    ok = bind(executor, scratch, step, &launch, diags) &&
         launch_steps(executor, step, &launch, 1, &(Completion){0}, diags);
    for (int i = 0; i < step->argument_count; i++) {
      buffers_release_after(executor->buffers, step->arguments[i].buffer, s);
    }
  }
  arena_free(scratch);
  return ok;
}

static void keep_in_view(Executor *executor, const Buffer *buffer) {
  if (!executor->buffers->of[buffer->id].view && buffer_lasts(executor->plan, buffer)) {
    list_push(executor->arena, &executor->viewed, buffer);
  }
  buffers_view(executor->buffers, buffer);
}

static bool bind_runs(Executor *executor, Diags *diags) {
  const Plan *plan = executor->plan;
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.items[i];
    if (buffer_lasts(plan, buffer) && !buffers_acquire(executor->buffers, buffer, diags)) {
      return false;
    }
    if (buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT) {
      keep_in_view(executor, buffer);
    }
  }
  executor->launches = NEW_ARRAY(executor->arena, Launch, plan->steps.count);
  for (int s = 0; s < plan->steps.count; s++) {
    if (!bind(executor, executor->arena, &plan->steps.items[s], &executor->launches[s], diags)) {
      return false;
    }
  }
  return true;
}

Executor *executor_new(Arena *arena, const Device *device, const Plan *plan, Weights *weights,
                       ExecuteMode mode, Diags *diags, const Limits *limits) {
  Executor *executor = NEW(arena, Executor);
  *executor = (Executor){.arena = arena, .device = device, .plan = plan};
  executor->buffers = buffers_new(arena, device, plan, weights, diags, limits);
  CodeRequest request = code_request(plan);
  request.counted = mode == EXECUTE_COUNTED;
  executor->module = executor->buffers ? device->load(device, arena, &request, diags) : NULL;
  if (!executor->module) {
    return NULL;
  }
  if (executor->buffers->bytes > LARGE_MODEL_BYTES) {
    device->backend->release_memory();
  }
  bool ready = buffers_allocate(executor->buffers, diags) && prepare(executor, diags) &&
               bind_runs(executor, diags);
  return ready ? executor : NULL;
}

bool executor_reload(Executor *executor, Weights *weights, Diags *diags) {
  const Plan *plan = executor->plan;
  Buffers *buffers = executor->buffers;
  buffers->weights = weights;
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.items[i];
    const Weight *weight = buffer->kind == BUFFER_SOURCE ? value_weight(buffer->source) : NULL;
    if (weight && (weight->role == ROLE_PARAMETER || weight->role == ROLE_BUFFER)) {
      buffers->of[i].filled = false;
      if (buffer_lasts(plan, buffer) && !buffers_acquire(buffers, buffer, diags)) {
        return false;
      }
    }
  }
  return prepare(executor, diags);
}

const Plan *executor_plan(const Executor *executor) {
  return executor->plan;
}

void *executor_input(const Executor *executor, int index) {
  return buffers_view(executor->buffers, executor->plan->inputs.items[index].buffer);
}

const void *executor_output(const Executor *executor, int index) {
  return buffers_view(executor->buffers, executor->plan->outputs.items[index].buffer);
}

const void *executor_buffer(const Executor *executor, const Buffer *buffer) {
  return executor->buffers->of[buffer->id].address;
}

void *executor_argument(const Executor *executor, int step, int index) {
  return executor->launches[step].arguments[index];
}

Tensor executor_weight(Executor *executor, const Value *weight, Diags *diags) {
  const Plan *plan = executor->plan;
  Buffers *buffers = executor->buffers;
  for (int i = 0; i < plan->graph->weights.count; i++) {
    const Value *value = plan->graph->weights.items[i];
    const Buffer *buffer = plan->source_buffers[value->id];
    if (buffer && value_weight(value) == value_weight(weight)) {
      bool is_current = buffers->of[buffer->id].view != NULL;
      if (!buffers_acquire(buffers, buffer, diags)) {
        return (Tensor){0};
      }
      keep_in_view(executor, buffer);
      is_current = is_current || buffers_transfer(buffers, buffer, TO_HOST, diags);
      return (Tensor){value->type, is_current ? buffers_view(buffers, buffer) : NULL};
    }
  }
  // No step reads it, so it has no buffer.
  Tensor tensor = {
      .type = {.dtype = dtype_widened(weight->type.dtype), .shape = weight->type.shape}};
  void *values = arena_alloc(executor->arena, tensor_bytes(tensor), 1);
  tensor.data =
      weights_fill(buffers->weights, weight, tensor.type.dtype, values, diags) ? values : NULL;
  return tensor;
}

static bool transfer(Executor *executor, CopyDirection direction, Diags *diags) {
  BufferKind one_way = direction == TO_DEVICE ? BUFFER_OUTPUT : BUFFER_INPUT;
  for (int i = 0; i < executor->viewed.count; i++) {
    const Buffer *buffer = executor->viewed.items[i];
    if (buffer->kind != one_way && !buffers_transfer(executor->buffers, buffer, direction, diags)) {
      return false;
    }
  }
  return true;
}

bool executor_run_steps(Executor *executor, int first, int end, Completion *completion,
                        Diags *diags) {
  const Plan *plan = executor->plan;
  if (first == end) {
    *completion = (Completion){.ends = completion->ends};
    return true;
  }
  return transfer(executor, TO_DEVICE, diags) &&
         launch_steps(executor, plan->steps.items + first, executor->launches + first, end - first,
                      completion, diags) &&
         transfer(executor, TO_HOST, diags);
}

bool executor_repeat_step(Executor *executor, int step, int repeats, Completion *completion,
                          Diags *diags) {
  Launch launches[MOST_REPEATS];
  for (int i = 0; i < repeats; i++) {
    launches[i] = executor->launches[step];
  }
  return executor->device->launch(executor->module, launches, repeats, completion, diags);
}

bool executor_run(Executor *executor, Diags *diags) {
  return executor_run_steps(executor, 0, executor->plan->steps.count, &(Completion){0}, diags);
}

bool executor_run_phase(Executor *executor, Phase phase, Diags *diags) {
  return executor_run_steps(executor, plan_steps_before(executor->plan, phase),
                            plan_steps_before(executor->plan, phase + 1), &(Completion){0}, diags);
}
