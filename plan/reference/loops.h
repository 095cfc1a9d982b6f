// The spec of every plain kernel: a nest of loops, the tensors that move with them, and one of a
// few bodies. Tensor 0 is the result, and tensor i is the kernel's argument i.
#pragma once

#include "ir/op.h"
#include "plan/plan.h"

enum { MAX_NEST_LOOPS = 2 * MAX_RANK, MAX_NEST_TENSORS = 4 };

// A kernel's `kind`. Below, r is the result and a, b, c are the other tensors.
typedef enum {
  NEST_FILL,         // r = fill
  NEST_IOTA,         // r = its own offset
  NEST_MAP,          // r = scalar(a, …)
  NEST_COPY,         // r = a, or `fill` out of bounds
  NEST_SPREAD,       // r = a or r += a, as `combine` says, within bounds
  NEST_GATHER,       // r = a[b along the axis]
  NEST_SCATTER,      // r[a along the axis] combines with b
  NEST_REDUCE,       // r = a combined over the sequential loops
  NEST_SCAN,         // r = the running sums of a along the axis
  NEST_TOP,          // r = the positions of a's `k` extremes along the axis
  NEST_MULTIPLY_ADD, // r += a · b
} NestBody;

typedef enum {
  LOOP_INDEPENDENT, // Its iterations write different elements.
  LOOP_SEQUENTIAL,
  LOOP_VECTOR, // Independent, and moving each tensor by one element or none. At most one.
} LoopRole;

// start + Σ steps[loop] · index[loop]
typedef struct {
  int64_t start;
  int64_t size; // Of a bound, which must lie in [0, size).
  int64_t steps[MAX_NEST_LOOPS];
} Track;

typedef struct {
  DType dtypes[MAX_NEST_TENSORS];
  DType compute; // Operands are converted to it.
  ScalarOp scalar;
  Combine combine;
  double fill;
  // An axis that the body walks or indexes by itself, with its stride in each tensor.
  int64_t axis_size, axis_strides[MAX_NEST_TENSORS];
  int64_t k;

  int loop_count;
  int task_loops; // The outermost loops, whose iterations are the tasks.
  int64_t extents[MAX_NEST_LOOPS];
  LoopRole roles[MAX_NEST_LOOPS];

  // The tensors' offsets, then the bounds. The spec ends after the last of them.
  int tensor_count, track_count;
  Track tracks[MAX_NEST_TENSORS + MAX_RANK];
} Nest;

// A nest while it is put together: first its loops, then its tensors, then its bounds.
typedef struct {
  NestBody body;
  Nest nest;
  Argument arguments[MAX_NEST_TENSORS];
  double flops_per_iteration, bytes;
} NestBuilder;

// With an independent loop for each of the dims.
void nest_begin(NestBuilder *builder, NestBody body, const int64_t *dims, int rank);
// Loop i walks the tensor's axis i, counting from the last of each; an axis of size 1 broadcasts.
Track *nest_add_tensor(NestBuilder *builder, const Placed *tensor);
// For a tensor whose track the caller fills in.
Track *nest_add_untracked(NestBuilder *builder, const Placed *tensor);
// Sets the track of `tensor` so that its axis a is at `positions[a]`. With `bounded`, a
// position that can leave its axis becomes a bound.
void nest_follow(NestBuilder *builder, Track *track, const Placed *tensor, const Track *positions,
                 bool bounded);
// Whether `loop` is the only one that moves some position, so that its iterations never meet.
bool loop_owns_an_axis(const Track *positions, int rank, int loop, int loop_count);
// Orders and merges the loops, cuts the work into tasks, and adds the step unless it has no work.
void nest_end(NestBuilder *builder, Plan *plan);

void nest_fill(Plan *plan, const Placed *result, double fill);
// result[i…] = source[i… + shift], or 0 outside the source. A null `shift` is zeros.
void nest_copy(Plan *plan, const Placed *source, const int64_t *shift, const Placed *result);

// Adds the steps of a contraction or of one of the three convolutions.
void plan_plain_product(Plan *plan, const Node *node, const Placed *operands, Placed result);
