// fvcore.nn.FlopCountAnalysis with its default handlers. It counts no bias, and has no backward
// rules.
#include "ir/ops/resampling.h"
#include "passes/analysis/conventions/rulebook.h"

static Size matrix_product(const Row *row, int left) {
  if (node_input_shape(row->node, left + 1).rank == 1) {
    return no_rule(row);
  }
  Size count = product(row, operand_elements(row, left), operand_dim(row, left + 1, -1));
  if (count.value != own_macs(row).value) {
    add_note(row, "the left operand is broadcast over a batch, and fvcore misses the repeats");
  }
  return count;
}

static Size matmul(const Row *row) {
  return matrix_product(row, 0);
}

static Size addmm(const Row *row) {
  return matrix_product(row, 1);
}

static Size norm(const Row *row) {
  return times(row, has_operand(row, 1) ? 5 : 4, input_elements(row));
}

static Size batch_norm(const Row *row) {
  return batch_norm_trains(row->node)
             ? norm(row)
             : times(row, has_operand(row, 1) ? 2 : 1, input_elements(row));
}

static Size interpolate(const Row *row) {
  InterpolateMode mode = ((const InterpolateAttrs *)row->node->attrs)->mode;
  if (mode == INTERPOLATE_NEAREST && node_shape(row->node).rank == 4) {
    return output_elements(row);
  }
  return mode == INTERPOLATE_BILINEAR ? four_per_output(row) : no_rule(row);
}

// Within multi_head_attention, the same call also makes the queries.
static Size attention(const Row *row) {
  Span own = row->node->span;
  Span queries = row->node->inputs[0]->node->span;
  if (own.end > 0 && own.source == queries.source && own.begin == queries.begin &&
      own.end == queries.end) {
    add_note(row, "fvcore counts the layer's four projections, and misses these two products");
  }
  return no_rule(row);
}

static const Rule rules[] = {
    {"linear conv1d conv2d conv3d", own_macs, NULL},
    {"conv_transpose1d conv_transpose2d conv_transpose3d", own_macs, NULL},
    {"matmul bmm", matmul, NULL},
    {"addmm", addmm, NULL},
    {"einsum", fvcore_einsum, NULL},
    {"batch_norm", batch_norm, NULL},
    {"layer_norm group_norm instance_norm", norm, NULL},
    {"adaptive_avg_pool2d", input_elements, NULL},
    {"interpolate", interpolate, NULL},
    {"grid_sample", four_per_output, NULL},
    {"attention", attention, NULL},
    {"relu clamp greater greater_equal equal floor_div mod", nothing, nothing},
    {0},
};

const Convention fvcore_convention = {
    .name = "fvcore",
    .tool = "fvcore.nn.FlopCountAnalysis",
    .unit = "a multiply-accumulate is 1",
    .per_mac = 1,
    .rulebook = &(const Rulebook){.rules = rules},
};
