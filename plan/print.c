// A plan as text: each group, then its steps with the buffers that they write and read. In a
// loop, t4+8+16i%32 lies at byte (8 + 16 · i) mod 32 of its buffer.
#include "plan/plan.h"

#include "ir/op.h"
#include "support/units.h"

static void print_argument(const Argument *argument, Text *out) {
  static const char *const kinds[] = {"input", "output", "source", "prepared", "t"};
  text_printf(out, " %s%d", kinds[argument->buffer->kind], argument->buffer->id);
  if (argument->byte_offset != 0) {
    text_printf(out, "%+lld", (long long)argument->byte_offset);
  }
  const Buffer *window = argument->window;
  if (window && window->stride_bytes != 0) {
    text_printf(out, "%+lldi", (long long)window->stride_bytes);
  }
  if (window && window->wraps) {
    text_printf(out, "%%%lld", (long long)window->whole->bytes);
  }
}

static void print_step(const Step *step, Text *out) {
  text_add(out, "   ");
  for (int i = 0; i < step->argument_count; i++) {
    if (step->arguments[i].written) {
      print_argument(&step->arguments[i], out);
    }
  }
  text_printf(out, " = %s.%d", step->kernel->name, step->kernel->id);
  for (int i = 0; i < step->argument_count; i++) {
    if (!step->arguments[i].written) {
      print_argument(&step->arguments[i], out);
    }
  }
  text_printf(out, "  # %lld tasks, %.0f FLOPs, %s\n", (long long)step->kernel->task_count,
              step->work.flops, bytes_text(out->arena, (Wide)step->work.bytes));
}

static void print_loop_heading(const LoopAttrs *loop, Text *out) {
  if (loop) {
    text_printf(out, "for i from %lld to %lld:\n", (long long)loop_position(loop, 0),
                (long long)loop_position(loop, loop->trips - 1));
  } else {
    text_add(out, "then:\n");
  }
}

static void print_steps(const char *title, const StepList *steps, Text *out) {
  text_printf(out, "%s:\n", title);
  for (int s = 0; s < steps->count; s++) {
    const Group *group = steps->items[s].group;
    bool turns = steps->items[s].loop != (s > 0 ? steps->items[s - 1].loop : NULL);
    if (turns) {
      print_loop_heading(steps->items[s].loop, out);
    }
    if (s == 0 || turns || group != steps->items[s - 1].group) {
      text_printf(out, "  %s:", string_printable(out->arena, group->nodes.items[0]->name));
      for (int i = 0; i < group->nodes.count; i++) {
        text_printf(out, " %s", group->nodes.items[i]->op->name);
      }
      text_add_char(out, '\n');
    }
    print_step(&steps->items[s], out);
  }
}

void plan_print(const Plan *plan, Text *out) {
  print_steps("once", &plan->prepare, out);
  print_steps("each run", &plan->steps, out);
  text_printf(out, "%d kernels, an arena of %s, and %s of scratch for each thread\n",
              plan->kernels.count, bytes_text(out->arena, plan->arena_bytes),
              bytes_text(out->arena, plan->scratch_bytes));
}
