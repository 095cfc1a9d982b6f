#include "plan/loops.h"

#include <assert.h>

Placed plan_window(Plan *plan, Placed tensor, int64_t stride, bool wraps) {
  Buffer *whole = tensor.buffer;
  assert(whole->kind != BUFFER_WINDOW);
  tensor.buffer = NEW(plan->arena, Buffer);
  *tensor.buffer = (Buffer){.kind = BUFFER_WINDOW,
                            .whole = whole,
                            .stride_bytes = stride * (int64_t)dtype_bytes(tensor.dtype),
                            .wraps = wraps && whole->bytes > 0};
  return tensor;
}

static int64_t offset_in_window(const Buffer *window, int64_t bytes, int64_t position) {
  bytes += position * window->stride_bytes;
  return window->wraps ? bytes % window->whole->bytes : bytes;
}

Placed placed_at(Placed tensor, int64_t position) {
  if (tensor.buffer->kind == BUFFER_WINDOW) {
    int64_t size = (int64_t)dtype_bytes(tensor.dtype);
    tensor.offset = offset_in_window(tensor.buffer, tensor.offset * size, position) / size;
    tensor.buffer = tensor.buffer->whole;
  }
  return tensor;
}

int64_t argument_offset_at(const Argument *argument, int64_t position) {
  return argument->window ? offset_in_window(argument->window, argument->byte_offset, position)
                          : argument->byte_offset;
}

static bool varies(const Plan *plan, const Buffer *buffer) {
  return buffer->kind == BUFFER_WINDOW || buffer->varies_in == plan->loop;
}

// Gives whether that is news about any buffer.
static bool repeat_if_it_varies(const Plan *plan, Step *step) {
  for (int i = 0; i < step->argument_count; i++) {
    step->loop = varies(plan, step->arguments[i].buffer) ? plan->loop : step->loop;
  }
  bool is_news = false;
  for (int i = 0; step->loop && i < step->argument_count; i++) {
    Buffer *buffer = step->arguments[i].buffer;
    if (step->arguments[i].written && !varies(plan, buffer)) {
      buffer->varies_in = plan->loop;
      is_news = true;
    }
  }
  return is_news;
}

// A step that clears a buffer is seen to vary only once a later one has added to that buffer.
static void find_varying_steps(const Plan *plan) {
  for (bool is_news = true; is_news;) {
    is_news = false;
    for (int s = plan->first_step_of_loop; s < plan->steps.count; s++) {
      is_news |= repeat_if_it_varies(plan, &plan->steps.items[s]);
    }
  }
}

bool plan_keeps_steady(const Plan *plan, const Placed *tensor) {
  if (!plan->loop || plan->loop->trips == 1) {
    return tensor->buffer->fixed;
  }
  find_varying_steps(plan);
  return !varies(plan, tensor->buffer);
}

void plan_begin_loop(Plan *plan, const LoopAttrs *attrs) {
  assert(!plan->loop);
  plan->loop = COPY_ARRAY(plan->arena, LoopAttrs, attrs, 1);
  plan->first_step_of_loop = plan->steps.count;
}

static void look_through_windows(const Step *step) {
  for (int i = 0; i < step->argument_count; i++) {
    Argument *argument = &step->arguments[i];
    if (argument->buffer->kind == BUFFER_WINDOW) {
      argument->window = argument->buffer;
      argument->buffer = argument->window->whole;
    }
    argument->buffer->fixed &= !argument->written;
  }
}

void plan_end_loop(Plan *plan) {
  find_varying_steps(plan);
  StepList *steps = &plan->steps;
  int count = steps->count - plan->first_step_of_loop;
  const Step *added = COPY_ARRAY(plan->arena, Step, steps->items + plan->first_step_of_loop, count);
  steps->count = plan->first_step_of_loop;
  for (int s = 0; s < count; s++) {
    if (!added[s].loop) {
      list_push(plan->arena, steps, added[s]);
    }
  }
  for (int s = 0; s < count; s++) {
    if (added[s].loop) {
      look_through_windows(&added[s]);
      list_push(plan->arena, steps, added[s]);
    }
  }
  plan->loop = NULL;
}

int steps_end_of_stretch(const StepList *steps, int first) {
  int end = first + 1;
  while (end < steps->count && steps->items[end].loop == steps->items[first].loop) {
    end++;
  }
  return end;
}

KernelCall plan_next_call(const Plan *plan, KernelCall call) {
  const Step *steps = plan->steps.items;
  const LoopAttrs *loop = steps[call.step].loop;
  if (loop && call.step + 1 < plan->steps.count && steps[call.step + 1].loop == loop) {
    return (KernelCall){call.step + 1, call.trip};
  }
  if (!loop || call.trip + 1 == loop->trips) {
    return (KernelCall){call.step + 1, 0};
  }
  while (call.step > 0 && steps[call.step - 1].loop == loop) {
    call.step--;
  }
  return (KernelCall){call.step, call.trip + 1};
}
