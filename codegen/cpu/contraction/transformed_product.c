// Winograd's or Strassen's algorithm for a block of patches. The sums of the products never leave
// scratch memory, and nor do the spread patches if the task makes them itself.
#include "codegen/cpu/contraction/generators.h"

static void emit_column_block(Emitter *e, const TransformedProduct *transformed, Cursor arguments,
                              Range tiles, Range patches, Val block) {
  const Product *product = &transformed->product;
  const Transform *output = &transformed->output.transform;
  int64_t points = transform_points(output);
  int64_t panel_count = block_panels(product);
  int64_t width = panel_count * product->tiling.vectors * e->cpu->lanes;
  Val first_panel = index_times(e, block, panel_count);
  Range channels = {.begin = index_times(e, block, width)};
  channels.end =
      index_min(e, index_plus(e, channels.begin, width), index_const(e, output->channels.count));

  // Scratch memory holds this block alone, so the origin lies before it.
  Val sums = floats_on(e, emit_scratch(e), transformed->sums_offset);
  sums = strides_on(e, strides_on(e, sums, patches.begin, -output->patch_stride), block, -width);
  Val filter =
      strides_on(e, arguments.at[SLOT_B], first_panel, (points - 1) * product->panel_stride);
  Axis each_point = {
      points,
      {transformed->input.point_stride, panel_count * product->panel_stride, output->point_stride}};

  Loop point = loop_count(e, "point", points, NULL, 0);
  Cursor origin = {{arguments.at[SLOT_A], filter, sums}};

  emit_product_block(e, product, cursor_along(e, origin, &each_point, point.index), tiles,
                     (Range){first_panel, index_plus(e, first_panel, panel_count)});
  loop_end(e, &point);

  emit_collect(e, &transformed->output, sums, arguments, patches, channels);
}

void emit_transformed_product(Emitter *e, const TransformedProduct *transformed) {
  const Tiling *tiling = &transformed->product.tiling;
  const Blocking *blocking = &transformed->product.blocking;
  Cursor arguments = cursor_at_arguments(e, 0, slots_with(&transformed->output.epilogue));
  Loop task = loop_over_tasks(e);
  Range tiles = even_part(e, index_rem(e, task.index, blocking->row_blocks), tiling->tiles,
                          blocking->row_blocks);
  Range patches = {tile_first_row(e, tiling, tiles.begin), tile_first_row(e, tiling, tiles.end)};
  if (transformed->spreads) {
    Val points = strides_on(e, emit_scratch(e), patches.begin, -transformed->input.patch_stride);

    emit_spread(e, &transformed->input, arguments.at[SLOT_A], points, patches);
    arguments.at[SLOT_A] = points;
    Loop block = loop_count(e, "block", blocking->column_blocks, NULL, 0);
    emit_column_block(e, transformed, arguments, tiles, patches, block.index);
    loop_end(e, &block);
  } else {
    emit_column_block(e, transformed, arguments, tiles, patches,
                      index_div(e, task.index, blocking->row_blocks));
  }
  loop_end(e, &task);
}
