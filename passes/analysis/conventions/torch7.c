// The profiler.lua script for Torch7's nn modules. It works out output sizes itself, at times
// wrongly, and has no backward rules. Its two conventions differ only in what a multiply-accumulate
// counts.
#include "ir/ops/sliding.h"
#include "ir/ops/windows.h"
#include "ir/sources.h"
#include "passes/analysis/conventions/rulebook.h"

static Size linear(const Row *row) {
  Shape x = node_input_shape(row->node, 0);
  Size bias = has_operand(row, 2) ? operand_elements(row, 2) : size_of(0);
  Size per_row = plus(row, times(row, row->per_mac, operand_elements(row, 1)), bias);
  Size rows = shape_elements(row->calc, shape_range(x, 0, x.rank - 1));
  if (x.rank > 2 && rows.value > 1) {
    add_note(row, "the script counts one of the %s rows", size_text(row->calc->arena, rows));
  }
  return x.rank == 2 ? product(row, rows, per_row) : per_row;
}

static Size total_padding(const Row *row, Padding padding, int axis) {
  return plus(row, padding.before.dims[axis], padding.after.dims[axis]);
}

// The elements of the output as the script sees it, with a note if it is wrong.
static Size outputs_with(const Row *row, Size height, Size width, const char *fault) {
  Arena *arena = row->calc->arena;
  Shape y = node_shape(row->node);
  if (height.value != y.dims[2].value || width.value != y.dims[3].value) {
    add_note(row, "the script %s, and takes the output for %s instead of %s", fault,
             shape_text(arena, SHAPE(height, width)), shape_text(arena, spatial_axes(y)));
  }
  return shape_elements(row->calc, SHAPE(y.dims[0], y.dims[1], height, width));
}

// ⌊(input + padding − span) / stride⌋ + 1
static Size positions(const Row *row, Padding padding, Ints stride, int axis, Size span) {
  Size padded = plus(row, operand_dim(row, 0, 2 + axis), total_padding(row, padding, axis));
  Size steps = size_div(row->calc, minus(row, padded, span), size_of(stride.items[axis]));
  return size_plus(row->calc, steps, 1);
}

static bool is_dilated(Ints dilation) {
  return dilation.items[0] > 1 || dilation.items[1] > 1;
}

static Size dilated_outputs(const Row *row) {
  const ConvAttrs *attrs = row->node->attrs;
  Size sizes[2];
  for (int axis = 0; axis < 2; axis++) {
    Size gaps = size_plus(row->calc, kernel_of(row).dims[axis], -1);
    Size span = size_plus(row->calc, times(row, attrs->dilation.items[axis], gaps), -1);
    sizes[axis] = positions(row, attrs->padding, attrs->stride, axis, span);
  }
  return outputs_with(row, sizes[0], sizes[1], "has a wrong sign in a dilated kernel's span");
}

// The cost of a kernel over all input channels.
static Size filter_cost(const Row *row) {
  if (!has_operand(row, 2)) {
    add_note(row, "the script counts a bias that is not there");
  }
  Size taps = product(row, shape_elements(row->calc, kernel_of(row)), operand_dim(row, 0, 1));
  return times(row, row->per_mac, taps);
}

static Size conv(const Row *row) {
  const ConvAttrs *attrs = row->node->attrs;
  if (attrs->groups > 1) {
    add_note(row, "the script ignores the groups");
  }
  Size per_output = size_plus(row->calc, filter_cost(row), 1);
  return product(row, is_dilated(attrs->dilation) ? dilated_outputs(row) : output_elements(row),
                 per_output);
}

static Size conv_transpose(const Row *row) {
  const ConvAttrs *attrs = row->node->attrs;
  if (attrs->groups > 1 || is_dilated(attrs->dilation)) {
    return no_rule(row);
  }
  Shape y = node_shape(row->node);
  if (operand_dim(row, 0, 1).value != y.dims[1].value) {
    add_note(row, "the script takes the input channels for the output channels");
  }
  Size height = minus(row, plus(row, y.dims[2], total_padding(row, attrs->padding, 0)),
                      total_padding(row, attrs->padding, 1));
  Size bias = outputs_with(row, height, y.dims[3], "pads both axes like the width");
  return plus(row, product(row, input_elements(row), filter_cost(row)), bias);
}

static Size pool(const Row *row) {
  const PoolAttrs *attrs = row->node->attrs;
  if (is_dilated(attrs->dilation)) {
    return no_rule(row);
  }
  Shape kernel = kernel_of(row);
  Size height = positions(row, attrs->padding, attrs->stride, 0, kernel.dims[0]);
  Size width = positions(row, attrs->padding, attrs->stride, 1, kernel.dims[1]);
  return product(row, outputs_with(row, height, width, "ignores ceil_mode"),
                 shape_elements(row->calc, kernel));
}

static Size softmax(const Row *row) {
  if (node_shape(row->node).rank <= 2) {
    return times(row, 3, input_elements(row));
  }
  add_note(row, "above rank 2, the script counts only the length of the first axis");
  return times(row, 3, operand_dim(row, 0, 0));
}

static bool is_number(const Row *row, int operand) {
  return value_is_number(row->node->inputs[operand], NULL);
}

static Size add_table(const Row *row) {
  add_note(row, "the script counts one addition too many for each element");
  return times(row, row->node->input_count, output_elements(row));
}

static Size add(const Row *row) {
  return is_number(row, 0) || is_number(row, 1) ? no_rule(row) : add_table(row);
}

static Size multiply(const Row *row) {
  return is_number(row, 0) || is_number(row, 1) ? output_elements(row) : no_rule(row);
}

static Size divide(const Row *row) {
  return is_number(row, 1) ? output_elements(row) : no_rule(row);
}

static const Rule rules[] = {
    {"linear", linear, NULL},
    {"conv2d", conv, NULL},
    {"conv_transpose2d", conv_transpose, NULL},
    {"max_pool2d avg_pool2d", pool, NULL},
    {"adaptive_avg_pool2d adaptive_max_pool2d", even_adaptive_pool, NULL},
    {"max_unpool2d", output_elements, NULL},
    {"relu prelu threshold neg", input_elements, NULL},
    {"softmax log_softmax", softmax, NULL},
    {"add", add, NULL},
    {"add_n", add_table, NULL},
    {"mul", multiply, NULL},
    {"div", divide, NULL},
    {"sum", elements_removed, NULL},
    {"batch_norm", nothing, nothing},
    {0},
};

static const Rulebook rulebook = {.rules = rules};

const Convention torch7_convention = {
    .name = "torch7",
    .tool = "Torch7's profiler.lua",
    .unit = "a multiply-accumulate is 2",
    .per_mac = 2,
    .shows_feature_maps = true,
    .rulebook = &rulebook,
};

const Convention torch7_macs_convention = {
    .name = "torch7-macs",
    .tool = "Torch7's profiler.lua, counting MACs",
    .unit = "a multiply-accumulate is 1",
    .per_mac = 1,
    .shows_feature_maps = true,
    .rulebook = &rulebook,
};
