// Every step is bound once to its function and its addresses, so that a run is a loop of calls.
#include "runtime/executor.h"

#include "ir/sources.h"
#include "runtime/buffers.h"

#include <inttypes.h>

enum { LARGE_MODEL_BYTES = 8 << 20 };

struct Executor {
  Arena *arena;
  const Machine *machine;
  const Plan *plan;
  Storage *storage;
  KernelFunction **functions; // By kernel id.
  KernelFrame *frames;        // By thread.
  Job *jobs;                  // By step.
};

// About a microsecond of work, which is what handing some of it to another core costs.
static bool is_tiny(Work work) {
  return work.flops < 4e4 && work.bytes < 3e4;
}

static bool bind(Executor *executor, const Step *step, Job *job, Diags *diags) {
  void **arguments = NEW_ARRAY(executor->arena, void *, step->argument_count);
  for (int i = 0; i < step->argument_count; i++) {
    uint8_t *address = storage_acquire(executor->storage, step->arguments[i].buffer, diags);
    if (!address) {
      return false;
    }
    arguments[i] = address + step->arguments[i].byte_offset;
  }
  *job = (Job){.function = executor->functions[step->kernel->id],
               .arguments = arguments,
               .task_count = step->kernel->task_count,
               .alone = is_tiny(step->work)};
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

static bool check_indices(Executor *executor, const Step *step, Diags *diags) {
  const KernelFrame *fault = NULL;
  for (int i = executor->machine->target.threads - 1; i >= 0; i--) {
    if (executor->frames[i].faulted) {
      executor->frames[i].faulted = false;
      fault = &executor->frames[i];
    }
  }
  if (!fault) {
    return true;
  }
  const Node *row = indexing_node(step->group)->origin;
  return diag_fail(diags, row->span,
                   "index %" PRId64 " is out of range for a dimension of size %" PRId64 " in %s",
                   fault->fault_index, fault->fault_size, row->op->name);
}

static bool check_guards(const Executor *executor, const Step *step, Diags *diags) {
  for (int i = 0; i < step->argument_count; i++) {
    if (!storage_is_intact(executor->storage, step->arguments[i].buffer)) {
      return diag_fail(diags, step->group->nodes.items[0]->origin->span,
                       "internal error: kernel %s stored past the end of its argument %d",
                       step->kernel->name, i);
    }
  }
  return true;
}

static bool run_step(Executor *executor, const Step *step, const Job *job, Diags *diags) {
  pool_run(executor->machine->pool, job, executor->frames);
  return check_indices(executor, step, diags) &&
         (!executor->machine->guarded || check_guards(executor, step, diags));
}

static bool prepare(Executor *executor, Diags *diags) {
  const StepList *steps = &executor->plan->prepare;
  for (int s = 0; s < steps->count; s++) {
    const Step *step = &steps->items[s];
    Job job;
    if (!bind(executor, step, &job, diags) || !run_step(executor, step, &job, diags)) {
      return false;
    }
    for (int i = 0; i < step->argument_count; i++) {
      storage_release_after(executor->storage, step->arguments[i].buffer, s);
    }
  }
  executor_take_flops(executor);
  return true;
}

static bool bind_runs(Executor *executor, Diags *diags) {
  const Plan *plan = executor->plan;
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.items[i];
    if (buffer_lasts(plan, buffer) && !storage_acquire(executor->storage, buffer, diags)) {
      return false;
    }
  }
  executor->jobs = NEW_ARRAY(executor->arena, Job, plan->steps.count);
  for (int s = 0; s < plan->steps.count; s++) {
    if (!bind(executor, &plan->steps.items[s], &executor->jobs[s], diags)) {
      return false;
    }
  }
  return true;
}

Executor *executor_new(Arena *arena, const Machine *machine, const Plan *plan, Weights *weights,
                       ExecuteMode mode, Diags *diags, const Limits *limits) {
  Executor *executor = NEW(arena, Executor);
  *executor = (Executor){.arena = arena, .machine = machine, .plan = plan};
  Wide scratch = buffer_footprint(plan->scratch_bytes) * machine->target.threads;
  executor->storage = storage_new(arena, plan, weights, machine->guarded, scratch, diags, limits);
  if (!executor->storage) {
    return NULL;
  }
  // LLVM goes first, because it is the one that cannot survive running out of memory.
  CodeRequest request = code_request(plan);
  request.counted = mode == EXECUTE_COUNTED;
  executor->functions = machine->backend->compile(arena, &request, diags);
  if (!executor->functions) {
    return NULL;
  }
  if (executor->storage->bytes > LARGE_MODEL_BYTES) {
    machine->backend->shed_memory();
  }
  executor->frames = machine_frames(arena, machine, plan->scratch_bytes, diags);
  bool ready = executor->frames && storage_allocate(executor->storage, diags) &&
               prepare(executor, diags) && bind_runs(executor, diags);
  return ready ? executor : NULL;
}

static void *address_of(const Executor *executor, const Placed *tensor) {
  return executor->storage->addresses[tensor->buffer->id] +
         tensor->offset * (int64_t)dtype_run_time_bytes(tensor->dtype);
}

void *executor_input(const Executor *executor, int index) {
  return address_of(executor, &executor->plan->inputs.items[index]);
}

const void *executor_output(const Executor *executor, int index) {
  return address_of(executor, &executor->plan->outputs.items[index]);
}

const void *executor_buffer(const Executor *executor, const Buffer *buffer) {
  return buffer_lasts(executor->plan, buffer) ? executor->storage->addresses[buffer->id] : NULL;
}

void *executor_argument(const Executor *executor, int step, int index) {
  return executor->jobs[step].arguments[index];
}

void *executor_weight(Executor *executor, const Value *weight, Diags *diags) {
  const Plan *plan = executor->plan;
  for (int i = 0; i < plan->graph->weights.count; i++) {
    const Value *value = plan->graph->weights.items[i];
    if (value_weight(value) == value_weight(weight) && plan->source_buffers[value->id]) {
      return storage_acquire(executor->storage, plan->source_buffers[value->id], diags);
    }
  }
  // No step reads it, so it has no buffer.
  void *values = NEW_ARRAY(executor->arena, uint8_t,
                           (size_t)shape_element_count(weight->type.shape) *
                               dtype_run_time_bytes(weight->type.dtype));
  return weights_fill(executor->storage->weights, weight, values, diags) ? values : NULL;
}

bool executor_run_steps(Executor *executor, int first, int end, Diags *diags) {
  for (int s = first; s < end; s++) {
    if (!run_step(executor, &executor->plan->steps.items[s], &executor->jobs[s], diags)) {
      return false;
    }
  }
  return true;
}

bool executor_run(Executor *executor, Diags *diags) {
  return executor_run_steps(executor, 0, executor->plan->steps.count, diags);
}

bool executor_run_phase(Executor *executor, Phase phase, Diags *diags) {
  const StepList *steps = &executor->plan->steps;
  for (int s = 0; s < steps->count; s++) {
    if (steps->items[s].group->phase == phase && !executor_run_steps(executor, s, s + 1, diags)) {
      return false;
    }
  }
  return true;
}

int64_t executor_take_flops(Executor *executor) {
  int64_t flops = 0;
  for (int i = 0; i < executor->machine->target.threads; i++) {
    flops += executor->frames[i].flops;
    executor->frames[i].flops = 0;
  }
  return flops;
}
