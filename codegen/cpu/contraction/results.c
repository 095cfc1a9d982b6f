// Applies an epilogue to finished sums and stores them.
#include "codegen/cpu/contraction/generators.h"
#include "codegen/cpu/formula.h"

// A longer epilogue would crowd the sums out of the registers, and be slow to compile.
enum { MAX_UNROLLED_WEIGHT = 8, HEAVY_BATCH = 6 };

static Val load_extra(Emitter *e, Val pointer, int64_t stride, int lanes) {
  if (stride == 0) {
    return emit_splat(e, emit_load(e, DTYPE_F32, 1, pointer), e->cpu->lanes);
  }
  if (stride == 1) {
    return load_vector(e, pointer);
  }
  Val vector = zero_vector(e);
  for (int lane = 0; lane < lanes; lane++) {
    Val element = emit_load(e, DTYPE_F32, 1, floats_on(e, pointer, lane * stride));
    vector = LLVMBuildInsertElement(e->builder, vector, element, index_const(e, lane), "");
  }
  return vector;
}

static void store_result(Emitter *e, const Result *result, Val value, int64_t stride) {
  Val pointer = result->cursor.at[SLOT_RESULT];
  if (stride == 1) {
    emit_store_first(e, value, pointer, result->lanes);
    return;
  }
  for (int lane = 0; lane < result->lanes; lane++) {
    emit_store(e, LLVMBuildExtractElement(e->builder, value, index_const(e, lane), ""),
               floats_on(e, pointer, lane * stride));
  }
}

static bool is_heavy(const Formula *epilogue) {
  return formula_weight(epilogue) > MAX_UNROLLED_WEIGHT;
}

// How many vectors go through an epilogue side by side, to hide the latency of a long one.
static int batch_size(const Formula *epilogue) {
  return is_heavy(epilogue) ? HEAVY_BATCH : 1;
}

static void emit_batch(Emitter *e, const Destination *to, const Result *results, int count) {
  const int64_t *strides = to->columns->strides;
  Val operands[MAX_FORMULA_BATCH][MAX_FORMULA_OPERANDS], values[MAX_FORMULA_BATCH];
  for (int i = 0; i < count; i++) {
    operands[i][0] = results[i].sum;
    for (int slot = SLOT_RESULT + 1; slot < slots_with(to->epilogue); slot++) {
      operands[i][slot - SLOT_RESULT] =
          load_extra(e, results[i].cursor.at[slot], strides[slot], results[i].lanes);
    }
  }
  emit_formula_batch(e, to->epilogue, operands, count, values);
  for (int i = 0; i < count; i++) {
    if (results[i].wanted) {
      Branch wanted = branch_begin(e, results[i].wanted, NULL, 0);
      store_result(e, &results[i], values[i], strides[SLOT_RESULT]);
      branch_end(e, &wanted);
    } else {
      store_result(e, &results[i], values[i], strides[SLOT_RESULT]);
    }
  }
}

void emit_results(Emitter *e, const Destination *to, const Result *results, int count) {
  int size = batch_size(to->epilogue);
  for (int first = 0; first < count; first += size) {
    emit_batch(e, to, &results[first], (int)smaller(size, count - first));
  }
}

// `count` rows, from `first_row` on.
static void emit_rows(Emitter *e, const Destination *to, Cursor origin, Val first_row, int count,
                      const Tile *tile, const Val *sums) {
  int64_t lanes = e->cpu->lanes;
  Cursor first = cursor_within(e, origin, to->rows, first_row);
  Result results[MAX_TILE_SUMS];
  for (int i = 0; i < count * tile->vectors; i++) {
    int row = i / tile->vectors, v = i % tile->vectors;
    Cursor cursor = to->rows->rank > 1
                        ? cursor_within(e, origin, to->rows, index_plus(e, first_row, row))
                        : cursor_within(e, first, to->rows, index_const(e, row));
    results[i] = (Result){.sum = sums[i],
                          .cursor = cursor_along(e, cursor, to->columns, index_const(e, v * lanes)),
                          .lanes = v + 1 < tile->vectors ? (int)lanes : tile->last_lanes};
  }
  emit_results(e, to, results, count * tile->vectors);
}

// Parks the sums on the stack, and finishes them in a loop, a batch at a time.
static void emit_rows_in_loop(Emitter *e, const Destination *to, Cursor origin, Val first_row,
                              const Tile *tile) {
  int64_t lanes = e->cpu->lanes;
  Val parked = emit_local_array(e, DTYPE_F32, lanes * tile->rows * tile->vectors);
  for (int i = 0; i < tile->rows * tile->vectors; i++) {
    emit_store(e, tile->sums[i], floats_on(e, parked, i * lanes));
  }
  int64_t turns = divide_up(tile->rows, larger(batch_size(to->epilogue) / tile->vectors, 1));
  int count = (int)divide_up(tile->rows, turns);
  Loop turn = loop_count(e, "rows", turns, NULL, 0);
  // The last turn steps back over rows that are done, rather than past the end.
  Val row = index_min(e, index_times(e, turn.index, count), index_const(e, tile->rows - count));
  Val first = strides_on(e, parked, row, tile->vectors * lanes);
  Val sums[MAX_TILE_SUMS];
  for (int i = 0; i < count * tile->vectors; i++) {
    sums[i] = load_vector(e, floats_on(e, first, i * lanes));
  }
  emit_rows(e, to, origin, index_add(e, first_row, row), count, tile, sums);
  loop_end(e, &turn);
}

void emit_tile_results(Emitter *e, const Destination *to, Cursor cursor, Val first_row,
                       const Tile *tile) {
  cursor = cursor_of_results(cursor);
  if (to->rows->rank > 1 || to->columns->strides[SLOT_RESULT] != 1 || is_heavy(to->epilogue)) {
    emit_rows_in_loop(e, to, cursor, first_row, tile);
  } else {
    emit_rows(e, to, cursor, first_row, tile->rows, tile, tile->sums);
  }
}
