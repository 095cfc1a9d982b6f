// The words that the conventions' formulas share.
#include "passes/analysis/conventions/rulebook.h"

#include "ir/ops/windows.h"

void add_note(const Row *row, const char *format, ...) {
  Arena *arena = row->calc->arena;
  va_list arguments;
  va_start(arguments, format);
  const char *note = string_vformat(arena, format, arguments);
  va_end(arguments);
  const char *earlier = row->tally->note;
  row->tally->note = earlier ? string_format(arena, "%s; %s", earlier, note) : note;
}

Size nothing(const Row *row) {
  (void)row;
  return size_of(0);
}

Size no_rule(const Row *row) {
  row->tally->uncounted = true;
  return size_of(0);
}

Size operand_elements(const Row *row, int operand) {
  return shape_elements(row->calc, node_input_shape(row->node, operand));
}

Size operand_dim(const Row *row, int operand, int axis) {
  return shape_dim(node_input_shape(row->node, operand), axis);
}

Size input_elements(const Row *row) {
  return operand_elements(row, 0);
}

Size output_elements(const Row *row) {
  return shape_elements(row->calc, node_shape(row->node));
}

Size four_per_output(const Row *row) {
  return times(row, 4, output_elements(row));
}

Size elements_removed(const Row *row) {
  return minus(row, input_elements(row), output_elements(row));
}

Size even_adaptive_pool(const Row *row) {
  return adaptive_pool_is_even(row->calc, row->node) ? input_elements(row) : no_rule(row);
}

Size own_macs(const Row *row) {
  return row->node->op->cost(row->calc, row->node).macs;
}

Size twice_macs(const Row *row) {
  return times(row, 2, own_macs(row));
}

Shape kernel_of(const Row *row) {
  const Node *node = row->node;
  if (node->op->exposure != EXPOSE_LAYER) {
    return shape_from_ints(row->calc->arena, ((const PoolAttrs *)node->attrs)->kernel_size);
  }
  Shape weight = node_input_shape(node, 1);
  return shape_range(weight, weight.rank - node->op->spatial_rank, weight.rank);
}

Size for_each_factor(const Row *row, int first, Size count) {
  return times(row, row->needs_gradient[first] + row->needs_gradient[first + 1], count);
}
