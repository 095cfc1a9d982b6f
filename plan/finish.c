// Completes a plan: drops dead steps, moves those on fixed data ahead, and finds each buffer's
// life.
#include "plan/plan.h"

#include "plan/duplicates.h"
#include "plan/memory.h"

// A buffer that looked fixed when a step read it may have been written with other data since.
static bool unfix_dependants(const StepList *steps) {
  bool changed = false;
  for (int s = 0; s < steps->count; s++) {
    const Step *step = &steps->items[s];
    bool ahead = step_reads_only_fixed(step);
    for (int i = 0; i < step->argument_count; i++) {
      ahead = ahead && step->arguments[i].buffer->fixed;
    }
    for (int i = 0; !ahead && i < step->argument_count; i++) {
      if (step->arguments[i].written && step->arguments[i].buffer->fixed) {
        step->arguments[i].buffer->fixed = false;
        changed = true;
      }
    }
  }
  return changed;
}

static bool runs_ahead(const Step *step) {
  bool writes = false;
  for (int i = 0; i < step->argument_count; i++) {
    if (!step->arguments[i].buffer->fixed) {
      return false;
    }
    writes |= step->arguments[i].written;
  }
  return writes;
}

static bool *find_live_steps(const Plan *plan) {
  bool *needed = NEW_ARRAY(plan->arena, bool, plan->buffers.count);
  bool *live = NEW_ARRAY(plan->arena, bool, plan->steps.count);
  for (int s = plan->steps.count - 1; s >= 0; s--) {
    const Step *step = &plan->steps.items[s];
    live[s] = step->loop != NULL; // An earlier step may read its result, in the next trip.
    for (int i = 0; i < step->argument_count; i++) {
      const Buffer *buffer = step->arguments[i].buffer;
      live[s] |=
          step->arguments[i].written && (buffer->kind != BUFFER_TEMPORARY || needed[buffer->id]);
    }
    for (int i = 0; live[s] && i < step->argument_count; i++) {
      needed[step->arguments[i].buffer->id] = true;
    }
  }
  return live;
}

// Keeps the kernels and marks the buffers that these steps use.
static void record_uses(Plan *plan, const StepList *steps, int first_number) {
  for (int s = 0; s < steps->count; s++) {
    const Step *step = &steps->items[s];
    Kernel *kernel = (Kernel *)step->kernel;
    if (kernel->id < 0) {
      kernel->id = plan->kernels.count;
      list_push(plan->arena, &plan->kernels, kernel);
    }
    if (kernel->scratch_bytes > plan->scratch_bytes) {
      plan->scratch_bytes = kernel->scratch_bytes;
    }
    for (int i = 0; i < step->argument_count; i++) {
      Buffer *buffer = step->arguments[i].buffer;
      buffer->first_step = buffer->first_step < 0 ? first_number + s : buffer->first_step;
      buffer->last_step = first_number + s;
      if (buffer->kind == BUFFER_TEMPORARY && buffer->fixed) {
        buffer->kind = BUFFER_PREPARED;
      }
    }
  }
}

void plan_finish(Plan *plan, bool drop_dead_steps) {
  while (unfix_dependants(&plan->steps)) {
  }
  if (drop_dead_steps) {
    plan_merge_duplicates(plan);
  }
  const bool *live = find_live_steps(plan);
  StepList all = plan->steps;
  plan->steps = (StepList){0};
  for (int s = 0; s < all.count; s++) {
    StepList *stage = runs_ahead(&all.items[s]) ? &plan->prepare : &plan->steps;
    if (live[s] || !drop_dead_steps) {
      list_push(plan->arena, stage, all.items[s]);
    }
  }

  for (int i = 0; i < plan->buffers.count; i++) {
    plan->buffers.items[i]->first_step = -1;
  }
  for (int i = 0; i < plan->kernels.count; i++) {
    ((Kernel *)plan->kernels.items[i])->id = -1;
  }
  plan->kernels.count = 0;
  record_uses(plan, &plan->prepare, 0);
  record_uses(plan, &plan->steps, plan->prepare.count);
  plan_share_arena(plan);
}

int plan_steps_before(const Plan *plan, Phase phase) {
  int count = 0;
  while (count < plan->steps.count && plan->steps.items[count].group->phase < phase) {
    count++;
  }
  return count;
}
