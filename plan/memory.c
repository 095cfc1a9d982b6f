// Walks the steps with a list of the arena's gaps. A new buffer takes the smallest gap that holds
// it, which is usually one that was just vacated and so is still in cache.
#include "plan/memory.h"

#include "plan/loops.h"

#include <string.h>

typedef struct {
  int64_t begin, end;
} Gap;

typedef struct {
  Plan *plan;
  LIST(Gap) gaps; // In order, and never adjacent.
  bool *placed;   // By buffer id.
} Allocator;

int64_t buffer_footprint(int64_t bytes) {
  return (bytes + BUFFER_SLACK + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
}

static void remove_gap(Allocator *allocator, int at) {
  Gap *gaps = allocator->gaps.items;
  memmove(&gaps[at], &gaps[at + 1], (size_t)(--allocator->gaps.count - at) * sizeof *gaps);
}

static int64_t take(Allocator *allocator, int64_t bytes) {
  Gap *gaps = allocator->gaps.items;
  int count = allocator->gaps.count;
  int best = -1;
  for (int i = 0; i < count; i++) {
    int64_t size = gaps[i].end - gaps[i].begin;
    if (size >= bytes && (best < 0 || size < gaps[best].end - gaps[best].begin)) {
      best = i;
    }
  }
  int64_t *top = &allocator->plan->arena_bytes;
  if (best < 0 && (count == 0 || gaps[count - 1].end < *top)) {
    *top += bytes;
    return *top - bytes;
  }
  if (best < 0) { // The gap at the top grows to fit.
    best = count - 1;
    *top = gaps[best].end = gaps[best].begin + bytes;
  }
  int64_t offset = gaps[best].begin;
  gaps[best].begin += bytes;
  if (gaps[best].begin == gaps[best].end) {
    remove_gap(allocator, best);
  }
  return offset;
}

static void give_back(Allocator *allocator, Gap gap) {
  list_push(allocator->plan->arena, &allocator->gaps, gap);
  Gap *gaps = allocator->gaps.items;
  int at = allocator->gaps.count - 1;
  for (; at > 0 && gaps[at - 1].begin > gap.begin; at--) {
    gaps[at] = gaps[at - 1];
  }
  gaps[at] = gap;
  if (at + 1 < allocator->gaps.count && gaps[at].end == gaps[at + 1].begin) {
    gaps[at].end = gaps[at + 1].end;
    remove_gap(allocator, at + 1);
  }
  if (at > 0 && gaps[at - 1].end == gaps[at].begin) {
    gaps[at - 1].end = gaps[at].end;
    remove_gap(allocator, at);
  }
}

static void take_for(Allocator *allocator, const Step *step) {
  for (int i = 0; i < step->argument_count; i++) {
    Buffer *buffer = step->arguments[i].buffer;
    if (buffer->kind == BUFFER_TEMPORARY && !allocator->placed[buffer->id]) {
      buffer->arena_offset = take(allocator, buffer_footprint(buffer->bytes));
      allocator->placed[buffer->id] = true;
    }
  }
}

static void give_back_after(Allocator *allocator, int s) {
  const Plan *plan = allocator->plan;
  const Step *step = &plan->steps.items[s];
  for (int i = 0; i < step->argument_count; i++) {
    const Buffer *buffer = step->arguments[i].buffer;
    if (allocator->placed[buffer->id] && buffer->last_step == plan->prepare.count + s) {
      give_back(allocator, (Gap){buffer->arena_offset,
                                 buffer->arena_offset + buffer_footprint(buffer->bytes)});
      allocator->placed[buffer->id] = false;
    }
  }
}

// A loop counts as one step, since a later trip may need what any of its steps left.
void plan_share_arena(Plan *plan) {
  Allocator allocator = {.plan = plan, .placed = NEW_ARRAY(plan->arena, bool, plan->buffers.count)};
  const StepList *steps = &plan->steps;
  for (int first = 0, end = 0; first < steps->count; first = end) {
    end = steps->items[first].loop ? steps_end_of_stretch(steps, first) : first + 1;
    for (int s = first; s < end; s++) {
      take_for(&allocator, &steps->items[s]);
    }
    for (int s = first; s < end; s++) {
      give_back_after(&allocator, s);
    }
  }
}

bool buffer_lasts(const Plan *plan, const Buffer *buffer) {
  return buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT ||
         buffer->last_step >= plan->prepare.count;
}
