// Turns the loops of a product into steps: tiles it, packs b where that pays, and blocks it.
#include "plan/cpu/contraction/algorithms.h"

// To find one row of a tile among several loops.
#define ROW_ADDRESS_CYCLES 8.0

static void merge_loops(Product *product) {
  nest_merge(&product->batches);
  nest_merge(&product->rows);
  nest_sort(&product->depth, SLOT_A);
  nest_merge(&product->depth);
  if (product->depth.rank == 0 || nest_steps(&product->depth) == 0) {
    product->depth = (Nest){.rank = 1, .axes = {{.count = nest_steps(&product->depth)}}};
  }
}

// Tiles that stay within the innermost loop of rows are cheaper to address. So the outer loops
// become batches, if that loop tiles well and b is small enough to be read again for each.
static void batch_outer_rows(const Target *target, Product *product) {
  int64_t depth = nest_steps(&product->depth), outer = product->rows.rank - 1;
  if (outer < 1 || depth * product->columns.count * (int64_t)sizeof(float) > target->l2_bytes / 4) {
    return;
  }
  TileProblem all = tile_problem(product), line = all;
  line.rows = product->rows.axes[outer].count;
  line.scattered_rows = false;
  Tiling all_tiling = choose_tiling(target, all), line_tiling = choose_tiling(target, line);
  double all_cycles = (double)depth * tiling_cycles(target, all, &all_tiling) +
                      ROW_ADDRESS_CYCLES * (double)(all.rows * all_tiling.panels);
  double lines = (double)all.rows / (double)line.rows;
  if (lines * (double)depth * tiling_cycles(target, line, &line_tiling) < all_cycles) {
    for (int i = 0; i < outer; i++) {
      nest_add(&product->batches, product->rows.axes[i]);
    }
    product->rows = (Nest){1, {product->rows.axes[outer]}};
  }
}

// Rows that lie end to end are one stream, whose next block is fetched during this one.
static int64_t a_prefetch_distance(const Target *target, const Product *product) {
  const Axis *depth = &product->depth.axes[0];
  int64_t step = product->adds_lanes ? target->lanes : 1, row = depth->count * step;
  bool is_stream = product->rows.rank == 1 && product->depth.rank == 1 &&
                   depth->strides[SLOT_A] == step && product->rows.axes[0].strides[SLOT_A] == row &&
                   product->blocking.pass_rank == 0 && product->blocking.row_blocks > 2;
  // Long rows that are read once are streams of their own, which the hardware follows.
  return is_stream && !(product->adds_lanes && row >= PAGE_FLOATS) ? block_rows(product) * row : 0;
}

// A shallow product of many rows is bound by its results, which are best fetched in order.
static int64_t rows_ahead(const Target *target, const Product *product) {
  int64_t bytes = block_rows(product) * product->columns.count * (int64_t)sizeof(float);
  bool is_stream = product->rows.rank == 1 && product->blocking.column_blocks == 1 &&
                   product->blocking.row_blocks > 2 && bytes <= target->l2_bytes / 8;
  return is_stream ? block_rows(product) : 0;
}

static int64_t b_prefetch_distance(const Target *target, const Product *product) {
  int64_t floats = product->panel_stride * product->tiling.panels;
  // A single tile reads b straight through, which the hardware does best on its own.
  return product->tiling.tiles > 1 && floats * (int64_t)sizeof(float) > target->l2_bytes / 2
             ? product->panel_stride
             : 0;
}

static Work product_work(const Product *product, const Operands *operands) {
  double depth = (double)nest_steps(&product->depth);
  double rows = (double)nest_steps(&product->rows);
  double columns = (double)product->columns.count;
  double a = (double)nest_reach(&product->batches, SLOT_A) * rows * depth *
             (is_lane_wise(product) ? columns : 1);
  double b = (double)nest_reach(&product->batches, SLOT_B) * depth * columns;
  double results = 0;
  for (int slot = SLOT_RESULT; slot < slots_with(operands->epilogue); slot++) {
    results += (double)(nest_reach(&product->batches, slot) * nest_reach(&product->rows, slot)) *
               (product->columns.strides[slot] != 0 ? columns : 1);
  }
  // Windows overlap, so a is often smaller than its loops make it seem.
  double a_limit = (double)placed_elements(&operands->slots[SLOT_A]);
  return (Work){.flops = 2 * (double)nest_steps(&product->batches) * rows * columns * depth,
                .bytes = ((a < a_limit ? a : a_limit) + b + results) * sizeof(float)};
}

bool is_dot_product(const Target *target, const Product *product) {
  if (product->columns.count != 1 || product->depth.rank == 0) {
    return false;
  }
  const Axis *inner = &product->depth.axes[product->depth.rank - 1];
  return inner->strides[SLOT_A] == 1 && inner->strides[SLOT_B] == 1 && inner->count > 0 &&
         inner->count % target->lanes == 0;
}

// With one column, the vectors are better spent along the depth.
static void turn_lanes_to_depth(const Target *target, Product *product) {
  Axis *inner = &product->depth.axes[product->depth.rank - 1];
  *inner = (Axis){inner->count / target->lanes, {target->lanes, target->lanes}};
  product->columns = (Axis){target->lanes, {1, 1}};
  product->adds_lanes = true;
}

void tile_product(Plan *plan, const Target *target, Product *product, Operands *operands) {
  merge_loops(product);
  product->epilogue = *operands->epilogue;
  product->tiling = choose_tiling(target, tile_problem(product));
  product->panel_stride = product->tiling.vectors * target->lanes;
  if (packing_b_pays(target, product, operands->slots[SLOT_B].buffer->fixed)) {
    Placed *b = &operands->slots[SLOT_B];
    *b = reads_in_streams(target, product) ? pack_streams(plan, product, *b)
                                           : pack_panels(plan, product, *b);
    merge_loops(product);
    product->prefetch_distances[SLOT_B] = b_prefetch_distance(target, product);
  }
  choose_blocks(target, product);
  product->prefetch_distances[SLOT_A] = a_prefetch_distance(target, product);
  product->rows_ahead = rows_ahead(target, product);
}

void plan_product(Plan *plan, Product *product, Operands operands, const char *name) {
  const Target *target = &plan->target;
  merge_loops(product);
  if (is_dot_product(target, product)) {
    turn_lanes_to_depth(target, product);
  }
  if (packing_a_pays(target, product, &operands.slots[SLOT_A])) {
    operands.slots[SLOT_A] = pack_rows(plan, product, operands.slots[SLOT_A]);
    merge_loops(product);
  }
  if (try_strassen(plan, product, &operands)) {
    return;
  }
  batch_outer_rows(target, product);
  tile_product(plan, target, product, &operands);

  int64_t width = product->tiling.vectors * target->lanes;
  const Blocking *blocking = &product->blocking;
  int64_t kept = blocking->pass_rank > 0 ? block_rows(product) * block_panels(product) * width : 0;
  Kernel kernel = {.kind = CONTRACTION_PRODUCT,
                   .name = name,
                   .spec = product,
                   .spec_size = sizeof *product,
                   .task_count = nest_steps(&product->batches) * blocking->column_blocks *
                                 blocking->row_blocks,
                   .scratch_bytes = kept * (int64_t)sizeof(float)};
  add_contraction_step(plan, kernel, &operands, product_work(product, &operands));
}
