// Puts nests into the one form that their generator knows: independent loops outermost, then the
// sequential ones, then the vector loop, with neighbours merged wherever every track allows it.
#include "plan/reference/loops.h"

#include <assert.h>
#include <string.h>

// Enough for any number of threads to end at about the same time.
enum { ENOUGH_TASKS = 256 };

void nest_begin(NestBuilder *builder, NestBody body, const int64_t *dims, int rank) {
  // Padding too, since specs are compared by their bytes.
  memset(builder, 0, sizeof *builder);
  builder->body = body;
  builder->nest.loop_count = rank;
  for (int i = 0; i < rank; i++) {
    builder->nest.extents[i] = dims[i];
  }
}

Track *nest_add_untracked(NestBuilder *builder, const Placed *tensor) {
  Nest *nest = &builder->nest;
  assert(nest->track_count == nest->tensor_count);
  int index = nest->tensor_count++;
  nest->dtypes[index] = tensor->dtype;
  builder->arguments[index] = index == 0 ? argument_written(*tensor) : argument_read(*tensor);
  builder->bytes += (double)placed_elements(tensor) * (double)dtype_run_time_bytes(tensor->dtype);
  return &nest->tracks[nest->track_count++];
}

Track *nest_add_tensor(NestBuilder *builder, const Placed *tensor) {
  Track *track = nest_add_untracked(builder, tensor);
  int first_loop = builder->nest.loop_count - tensor->rank;
  for (int axis = 0; axis < tensor->rank; axis++) {
    track->steps[first_loop + axis] = tensor->dims[axis] == 1 ? 0 : tensor->strides[axis];
  }
  return track;
}

static bool stays_within(const Nest *nest, const Track *position, int64_t size) {
  Wide least = position->start, most = position->start;
  for (int loop = 0; loop < nest->loop_count; loop++) {
    Wide reach = (Wide)position->steps[loop] * (nest->extents[loop] - 1);
    *(reach < 0 ? &least : &most) += reach;
  }
  return least >= 0 && most < size;
}

// Wraps, as the generated code does: the offset of an element that is within bounds is still right.
static int64_t multiply_add(int64_t a, int64_t b, int64_t addend) {
  return (int64_t)((uint64_t)a * (uint64_t)b + (uint64_t)addend);
}

void nest_follow(NestBuilder *builder, Track *track, const Placed *tensor, const Track *positions,
                 bool bounded) {
  Nest *nest = &builder->nest;
  for (int axis = 0; axis < tensor->rank; axis++) {
    const Track *position = &positions[axis];
    int64_t stride = tensor->strides[axis];
    track->start = multiply_add(position->start, stride, track->start);
    for (int loop = 0; loop < nest->loop_count; loop++) {
      track->steps[loop] = multiply_add(position->steps[loop], stride, track->steps[loop]);
    }
    if (bounded && !stays_within(nest, position, tensor->dims[axis])) {
      nest->tracks[nest->track_count] = *position;
      nest->tracks[nest->track_count++].size = tensor->dims[axis];
    }
  }
}

bool loop_owns_an_axis(const Track *positions, int rank, int loop, int loop_count) {
  for (int axis = 0; axis < rank; axis++) {
    int movers = 0;
    for (int other = 0; other < loop_count; other++) {
      movers += positions[axis].steps[other] != 0;
    }
    if (movers == 1 && positions[axis].steps[loop] != 0) {
      return true;
    }
  }
  return false;
}

static bool continues_last_loop(const Nest *nest, const Nest *from, int loop) {
  int last = nest->loop_count - 1;
  if (last < 0 || nest->roles[last] != from->roles[loop]) {
    return false;
  }
  for (int t = 0; t < nest->track_count; t++) {
    if (nest->tracks[t].steps[last] != (Wide)from->tracks[t].steps[loop] * from->extents[loop]) {
      return false;
    }
  }
  return true;
}

static void append_loop(Nest *nest, const Nest *from, int loop) {
  if (!continues_last_loop(nest, from, loop)) {
    nest->roles[nest->loop_count] = from->roles[loop];
    nest->extents[nest->loop_count++] = 1;
  }
  int last = nest->loop_count - 1;
  nest->extents[last] *= from->extents[loop];
  for (int t = 0; t < nest->track_count; t++) {
    nest->tracks[t].steps[last] = from->tracks[t].steps[loop];
  }
}

static void normalise(Nest *nest) {
  Nest from = *nest;
  nest->loop_count = 0;
  memset(nest->extents, 0, sizeof nest->extents);
  memset(nest->roles, 0, sizeof nest->roles);
  for (int t = 0; t < nest->track_count; t++) {
    memset(nest->tracks[t].steps, 0, sizeof nest->tracks[t].steps);
  }
  for (LoopRole role = LOOP_INDEPENDENT; role <= LOOP_VECTOR; role++) {
    for (int loop = 0; loop < from.loop_count; loop++) {
      if (from.roles[loop] == role && from.extents[loop] > 1) {
        append_loop(nest, &from, loop);
      }
    }
  }
}

void nest_end(NestBuilder *builder, Plan *plan) {
  static const char *const names[] = {
      [NEST_FILL] = "plain_fill",
      [NEST_IOTA] = "plain_iota",
      [NEST_MAP] = "plain_map",
      [NEST_COPY] = "plain_copy",
      [NEST_SPREAD] = "plain_spread",
      [NEST_GATHER] = "plain_gather",
      [NEST_SCATTER] = "plain_scatter",
      [NEST_REDUCE] = "plain_reduce",
      [NEST_SCAN] = "plain_scan",
      [NEST_TOP] = "plain_top",
      [NEST_MULTIPLY_ADD] = "plain_multiply_add",
  };
  Nest *nest = &builder->nest;
  double iterations = 1;
  for (int loop = 0; loop < nest->loop_count; loop++) {
    iterations *= (double)nest->extents[loop];
  }
  if (iterations == 0) {
    return;
  }
  normalise(nest);
  int64_t tasks = 1;
  while (tasks < ENOUGH_TASKS && nest->task_loops < nest->loop_count &&
         nest->roles[nest->task_loops] == LOOP_INDEPENDENT) {
    tasks *= nest->extents[nest->task_loops++];
  }
  Kernel kernel = {
      .family = KERNEL_PLAIN,
      .kind = (int)builder->body,
      .name = names[builder->body],
      .spec = nest,
      .spec_size = offsetof(Nest, tracks) + (size_t)nest->track_count * sizeof(Track),
      .task_count = tasks,
      // The positions that are still to be chosen from.
      .scratch_bytes = builder->body == NEST_TOP ? nest->axis_size * (int64_t)sizeof(int64_t) : 0,
  };
  plan_add_step(
      plan, &kernel, builder->arguments, nest->tensor_count,
      (Work){.flops = iterations * builder->flops_per_iteration, .bytes = builder->bytes});
}

void nest_fill(Plan *plan, const Placed *result, double fill) {
  NestBuilder builder;
  nest_begin(&builder, NEST_FILL, result->dims, result->rank);
  builder.nest.fill = fill;
  nest_add_tensor(&builder, result);
  nest_end(&builder, plan);
}

void nest_copy(Plan *plan, const Placed *source, const int64_t *shift, const Placed *result) {
  Track positions[MAX_RANK] = {0};
  for (int axis = 0; axis < result->rank; axis++) {
    positions[axis].start = shift ? shift[axis] : 0;
    positions[axis].steps[axis] = 1;
  }
  NestBuilder builder;
  nest_begin(&builder, NEST_COPY, result->dims, result->rank);
  nest_add_tensor(&builder, result);
  nest_follow(&builder, nest_add_untracked(&builder, source), source, positions, true);
  nest_end(&builder, plan);
}
