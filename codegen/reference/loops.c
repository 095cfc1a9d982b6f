// Generates a Nest: its loops as they are listed, around the few lines of its body.
#include "plan/reference/loops.h"

#include "codegen/emitter.h"

#include <math.h>

// The loops that are open, and the value of every track within them.
typedef struct {
  Emitter *e;
  const Nest *nest;
  Val tracks[MAX_NEST_TENSORS + MAX_RANK];
  int lanes;
} Point;

typedef void Body(const Point *at);

static Val apply(Emitter *e, ScalarOp scalar, DType dtype, Val a, Val b) {
  return emit_scalar(e, scalar, dtype, (Val[]){a, b});
}

// Tracks may wrap where they are out of bounds, so this promises nothing about overflow.
static Point moved(Point at, int loop, Val index) {
  for (int t = 0; t < at.nest->track_count; t++) {
    int64_t step = at.nest->tracks[t].steps[loop];
    if (step != 0) {
      Val distance = apply(at.e, SCALAR_MUL, DTYPE_I64, index, index_const(at.e, step));
      at.tracks[t] = apply(at.e, SCALAR_ADD, DTYPE_I64, at.tracks[t], distance);
    }
  }
  return at;
}

// Moves along several loops at once, to their `flat`-th iteration.
static Point moved_flat(Point at, int first_loop, int end_loop, Val flat) {
  for (int loop = end_loop - 1; loop >= first_loop; loop--) {
    int64_t extent = at.nest->extents[loop];
    at = moved(at, loop, loop == first_loop ? flat : index_rem(at.e, flat, extent));
    flat = index_div(at.e, flat, extent);
  }
  return at;
}

static Point along_axis(Point at, int tensor, Val index) {
  Val distance = index_times(at.e, index, at.nest->axis_strides[tensor]);
  at.tracks[tensor] = index_add(at.e, at.tracks[tensor], distance);
  return at;
}

static Val address(const Point *at, int tensor) {
  return emit_address(at->e, at->nest->dtypes[tensor], emit_argument(at->e, tensor),
                      at->tracks[tensor]);
}

static Val load(const Point *at, int tensor, DType as) {
  const Nest *nest = at->nest;
  bool is_vector = at->lanes > 1 && nest->tracks[tensor].steps[nest->loop_count - 1] != 0;
  Val value =
      emit_load(at->e, nest->dtypes[tensor], is_vector ? at->lanes : 1, address(at, tensor));
  value = emit_convert(at->e, value, nest->dtypes[tensor], as);
  return is_vector ? value : emit_splat(at->e, value, at->lanes);
}

static Val load_along_axis(const Point *at, int tensor, Val index, DType as) {
  Point there = along_axis(*at, tensor, index);
  return load(&there, tensor, as);
}

static void store(const Point *at, Val value, DType from) {
  emit_store(at->e, emit_convert(at->e, value, from, at->nest->dtypes[0]), address(at, 0));
}

static void store_along_axis(const Point *at, Val index, Val value, DType from) {
  Point there = along_axis(*at, 0, index);
  store(&there, value, from);
}

static Val within_bounds(const Point *at) {
  Val within = emit_integer(at->e, DTYPE_BOOL, 1, true);
  for (int t = at->nest->tensor_count; t < at->nest->track_count; t++) {
    Val bound = index_within(at->e, at->tracks[t], at->nest->tracks[t].size);
    within = apply(at->e, SCALAR_AND, DTYPE_BOOL, bound, within);
  }
  return within;
}

static Val fill_value(const Point *at) {
  double fill = at->nest->fill;
  DType dtype = at->nest->dtypes[0];
  if (dtype == DTYPE_BOOL) {
    return emit_integer(at->e, dtype, 1, fill != 0 && fill != -INFINITY);
  }
  return emit_convert(at->e, emit_real(at->e, DTYPE_F64, 1, fill), DTYPE_F64, dtype);
}

static Val combine(const Point *at, DType dtype, Val so_far, Val next) {
  static const ScalarOp scalars[] = {[COMBINE_SUM] = SCALAR_ADD,
                                     [COMBINE_PRODUCT] = SCALAR_MUL,
                                     [COMBINE_MAX] = SCALAR_MAX,
                                     [COMBINE_MIN] = SCALAR_MIN};
  Combine how = at->nest->combine;
  return how == COMBINE_REPLACE ? next : apply(at->e, scalars[how], dtype, so_far, next);
}

enum { BEST_VALUE, BEST_POSITION, BEST_COUNT };

// One comparison. Only a strictly better value wins, and a NaN beats every number.
static void challenge(const Point *at, Val *best, Val value, Val position) {
  Emitter *e = at->e;
  DType dtype = at->nest->compute;
  ScalarOp holds = at->nest->combine == COMBINE_ARGMAX ? SCALAR_GREATER_EQUAL : SCALAR_LESS_EQUAL;
  Val stays = apply(e, holds, dtype, best[BEST_VALUE], value);
  if (dtype_is_float(dtype)) {
    Val is_nan = LLVMBuildFCmp(e->builder, LLVMRealUNO, best[BEST_VALUE], best[BEST_VALUE], "");
    stays = apply(e, SCALAR_OR, DTYPE_BOOL, stays, is_nan);
  }
  best[BEST_VALUE] = emit_select(e, stays, best[BEST_VALUE], value);
  best[BEST_POSITION] = emit_select(e, stays, best[BEST_POSITION], position);
}

static Loop loop_after_first(Emitter *e, Val count, Val *carried, int carried_count) {
  return loop_begin(e, "next", index_const(e, 1), count, 1, carried, carried_count);
}

static void fill_body(const Point *at) {
  store(at, fill_value(at), at->nest->dtypes[0]);
}

static void iota_body(const Point *at) {
  store(at, at->tracks[0], DTYPE_I64);
}

static void map_body(const Point *at) {
  const Nest *nest = at->nest;
  Val operands[MAX_NEST_TENSORS] = {0};
  for (int t = 1; t < nest->tensor_count; t++) {
    bool is_condition = nest->scalar == SCALAR_SELECT && t == 1;
    operands[t - 1] = load(at, t, is_condition ? DTYPE_BOOL : nest->compute);
  }
  if (nest->scalar == SCALAR_CAST) {
    store(at, operands[0], nest->compute);
    return;
  }
  bool compares = nest->scalar >= SCALAR_EQUAL && nest->scalar <= SCALAR_GREATER_EQUAL;
  store(at, emit_scalar(at->e, nest->scalar, nest->compute, operands),
        compares ? DTYPE_BOOL : nest->compute);
}

static void copy_body(const Point *at) {
  DType dtype = at->nest->dtypes[0];
  if (at->nest->track_count == at->nest->tensor_count) {
    store(at, load(at, 1, dtype), dtype);
    return;
  }
  Val value = fill_value(at);
  Branch within = branch_begin(at->e, within_bounds(at), &value, 1);
  value = load(at, 1, dtype);
  branch_end(at->e, &within);
  store(at, value, dtype);
}

// What falls outside lands in one spare element, which stands for the margin that is cropped.
static void spread_body(const Point *at) {
  Emitter *e = at->e;
  DType dtype = at->nest->dtypes[0];
  Val target = emit_select(e, within_bounds(at), address(at, 0), emit_local_array(e, dtype, 1));
  emit_store(e, combine(at, dtype, emit_load(e, dtype, 1, target), load(at, 1, dtype)), target);
}

static Val checked_index(const Point *at, int tensor) {
  return index_checked(at->e, load(at, tensor, DTYPE_I64), at->nest->axis_size);
}

static void gather_body(const Point *at) {
  DType dtype = at->nest->dtypes[0];
  Val index = checked_index(at, 2);
  // An empty axis has no element 0 to go on with.
  if (at->nest->axis_size > 0) {
    store(at, load_along_axis(at, 1, index, dtype), dtype);
  }
}

static void scatter_body(const Point *at) {
  DType dtype = at->nest->dtypes[0];
  Point target = along_axis(*at, 0, checked_index(at, 1));
  if (at->nest->axis_size > 0) {
    store(&target, combine(at, dtype, load(&target, 0, dtype), load(at, 2, dtype)), dtype);
  }
}

static int independent_loops(const Nest *nest) {
  int count = 0;
  while (count < nest->loop_count && nest->roles[count] == LOOP_INDEPENDENT) {
    count++;
  }
  return count;
}

static void reduce_body(const Point *at) {
  Emitter *e = at->e;
  const Nest *nest = at->nest;
  int first_loop = independent_loops(nest);
  int64_t count = 1;
  for (int loop = first_loop; loop < nest->loop_count; loop++) {
    count *= nest->extents[loop];
  }
  bool gives_position = nest->combine == COMBINE_ARGMAX || nest->combine == COMBINE_ARGMIN;
  Val best[] = {[BEST_VALUE] = load(at, 1, nest->compute), [BEST_POSITION] = index_const(e, 0)};
  Loop next = loop_after_first(e, index_const(e, count), best, gives_position ? BEST_COUNT : 1);
  Point there = moved_flat(*at, first_loop, nest->loop_count, next.index);
  Val value = load(&there, 1, nest->compute);
  if (gives_position) {
    challenge(at, best, value, next.index);
  } else {
    best[BEST_VALUE] = combine(at, nest->compute, best[BEST_VALUE], value);
  }
  loop_end(e, &next);
  store(at, best[gives_position ? BEST_POSITION : BEST_VALUE],
        gives_position ? DTYPE_I64 : nest->compute);
}

static void scan_body(const Point *at) {
  DType dtype = at->nest->compute;
  Val sum = load(at, 1, dtype);
  store(at, sum, dtype);
  Loop next = loop_after_first(at->e, index_const(at->e, at->nest->axis_size), &sum, 1);
  sum = combine(at, dtype, sum, load_along_axis(at, 1, next.index, dtype));
  store_along_axis(at, next.index, sum, dtype);
  loop_end(at->e, &next);
}

// The scratch lists the positions that remain, in order.
static Val remaining_slot(Emitter *e, Val slot) {
  return emit_address(e, DTYPE_I64, emit_scratch(e), slot);
}

static Val remaining_position(Emitter *e, Val slot) {
  return emit_load(e, DTYPE_I64, 1, remaining_slot(e, slot));
}

static void top_body(const Point *at) {
  Emitter *e = at->e;
  const Nest *nest = at->nest;
  Loop position = loop_count(e, "position", nest->axis_size, NULL, 0);
  emit_store(e, position.index, remaining_slot(e, position.index));
  loop_end(e, &position);

  Loop round = loop_count(e, "round", nest->k, NULL, 0);
  Val count = index_sub(e, index_const(e, nest->axis_size), round.index);
  Val zero = index_const(e, 0);
  Val best[] = {[BEST_VALUE] = load_along_axis(at, 1, remaining_position(e, zero), nest->compute),
                [BEST_POSITION] = zero};
  Loop next = loop_after_first(e, count, best, BEST_COUNT);
  Val value = load_along_axis(at, 1, remaining_position(e, next.index), nest->compute);
  challenge(at, best, value, next.index);
  loop_end(e, &next);
  store_along_axis(at, round.index, remaining_position(e, best[BEST_POSITION]), DTYPE_I64);

  Loop later = loop_begin(e, "later", index_plus(e, best[BEST_POSITION], 1), count, 1, NULL, 0);
  emit_store(e, remaining_position(e, later.index),
             remaining_slot(e, index_plus(e, later.index, -1)));
  loop_end(e, &later);
  loop_end(e, &round);
}

static void multiply_add_body(const Point *at) {
  DType dtype = at->nest->compute;
  Val product = apply(at->e, SCALAR_MUL, dtype, load(at, 1, dtype), load(at, 2, dtype));
  store(at, apply(at->e, SCALAR_ADD, dtype, load(at, 0, dtype), product), dtype);
}

// Whole vectors, then a shorter one with exactly the elements that are left.
static void emit_vector_loop(Point at, int loop, Body *body) {
  enum { LANES = 16 };
  Emitter *e = at.e;
  int64_t extent = at.nest->extents[loop], whole = extent - extent % LANES;
  if (whole > 0) {
    Loop vector = loop_begin(e, "vector", index_const(e, 0), index_const(e, whole), LANES, NULL, 0);
    Point there = moved(at, loop, vector.index);
    there.lanes = LANES;
    body(&there);
    loop_end(e, &vector);
  }
  if (whole < extent) {
    Point there = moved(at, loop, index_const(e, whole));
    there.lanes = (int)(extent - whole);
    body(&there);
  }
}

static void emit_loops(Point at, int loop, int end_loop, Body *body) {
  if (loop == end_loop) {
    body(&at);
  } else if (at.nest->roles[loop] == LOOP_VECTOR) {
    emit_vector_loop(at, loop, body);
  } else {
    Loop i = loop_count(at.e, "i", at.nest->extents[loop], NULL, 0);
    emit_loops(moved(at, loop, i.index), loop + 1, end_loop, body);
    loop_end(at.e, &i);
  }
}

void emit_plain_kernel(Emitter *e, const Kernel *kernel) {
  static Body *const bodies[] = {
      [NEST_FILL] = fill_body,
      [NEST_IOTA] = iota_body,
      [NEST_MAP] = map_body,
      [NEST_COPY] = copy_body,
      [NEST_SPREAD] = spread_body,
      [NEST_GATHER] = gather_body,
      [NEST_SCATTER] = scatter_body,
      [NEST_REDUCE] = reduce_body,
      [NEST_SCAN] = scan_body,
      [NEST_TOP] = top_body,
      [NEST_MULTIPLY_ADD] = multiply_add_body,
  };
  const Nest *nest = kernel->spec;
  Point origin = {.e = e, .nest = nest, .lanes = 1};
  for (int t = 0; t < nest->track_count; t++) {
    origin.tracks[t] = index_const(e, nest->tracks[t].start);
  }
  int end_loop = kernel->kind == NEST_REDUCE ? independent_loops(nest) : nest->loop_count;
  Loop task = loop_over_tasks(e);
  emit_loops(moved_flat(origin, 0, nest->task_loops, task.index), nest->task_loops, end_loop,
             bodies[kernel->kind]);
  loop_end(e, &task);
}
