// torch.utils.flop_counter.FlopCounterMode, with no fused kernels. Only contractions have rules,
// and no bias is counted.
#include "ir/ops/einsum.h"
#include "ir/ops/products.h"
#include "ir/ops/sequences.h"
#include "ir/ops/windows.h"
#include "passes/analysis/conventions/rulebook.h"

#include <inttypes.h>

static Size product_backward(const Row *row) {
  return for_each_factor(row, 0, twice_macs(row));
}

static Size addmm_backward(const Row *row) {
  return for_each_factor(row, 1, twice_macs(row));
}

// By a vector it is `mv` or `dot`, which have no rule.
static bool by_vector(const Row *row) {
  return node_input_shape(row->node, 1).rank == 1;
}

static Size matmul(const Row *row) {
  return by_vector(row) ? no_rule(row) : twice_macs(row);
}

static Size matmul_backward(const Row *row) {
  return by_vector(row) ? no_rule(row) : product_backward(row);
}

static Size conv_backward(const Row *row) {
  int64_t groups = ((const ConvAttrs *)row->node->attrs)->groups;
  Size passes = size_of(row->needs_gradient[0] + (Wide)row->needs_gradient[1] * groups);
  if (row->needs_gradient[1] && groups > 1) {
    add_note(row, "PyTorch counts the weight's gradient %" PRId64 " times, once for each group",
             groups);
  }
  return product(row, passes, twice_macs(row));
}

// PyTorch first sums away what only one side has. If nothing shared is left to sum, the step is an
// element-wise product.
static Size einsum_step(const Row *row, const Einsum *einsum, int index) {
  EinsumStep step = einsum->steps[index];
  Labels shared = einsum->terms[step.left] & einsum->terms[step.right];
  Labels kept = einsum->terms[einsum->operand_count + index];
  if (size_is(einsum_volume(row->calc, einsum, shared & ~kept), 1)) {
    return size_of(0);
  }
  return times(row, 2, einsum_volume(row->calc, einsum, shared | kept));
}

static Size einsum_forward(const Row *row) {
  const Einsum *einsum = ((const EinsumAttrs *)row->node->attrs)->parsed;
  Size count = size_of(0);
  for (int i = 0; i < einsum->operand_count - 1; i++) {
    count = plus(row, count, einsum_step(row, einsum, i));
  }
  return count;
}

static Size einsum_backward(const Row *row) {
  const Einsum *einsum = ((const EinsumAttrs *)row->node->attrs)->parsed;
  int operands = einsum->operand_count;
  bool *needs = NEW_ARRAY(row->calc->arena, bool, 2 * operands - 1); // By term.
  for (int i = 0; i < operands; i++) {
    needs[i] = row->needs_gradient[i];
  }
  Size count = size_of(0);
  for (int i = 0; i < operands - 1; i++) {
    int factors = needs[einsum->steps[i].left] + needs[einsum->steps[i].right];
    needs[operands + i] = factors > 0;
    count = plus(row, count, times(row, factors, einsum_step(row, einsum, i)));
  }
  return count;
}

static Size attention_backward(const Row *row) {
  const bool *needs = row->needs_gradient;
  bool weights_need = needs[0] || needs[1] || needs[3];
  Size features = plus(row, for_each_factor(row, 0, operand_dim(row, 0, -1)),
                       times(row, weights_need + needs[2], operand_dim(row, 2, -1)));
  Size scores = shape_elements(row->calc, attention_scores_shape(row->calc->arena, row->node));
  return product(row, times(row, 2, scores), features);
}

// The first step hands a gradient to the state only if that was given and needs one.
static Size recurrent_backward(const Row *row) {
  enum { INPUT, WEIGHT_IH, WEIGHT_HH, HIDDEN = 5 };
  const bool *needs = row->needs_gradient;
  Size steps = operand_dim(row, INPUT, 1);
  Size of_input =
      product(row, for_each_factor(row, INPUT, steps), operand_elements(row, WEIGHT_IH));
  Size state_products =
      size_plus(row->calc, times(row, 1 + needs[WEIGHT_HH], steps), needs[HIDDEN] - 1);
  Size of_state = product(row, state_products, operand_elements(row, WEIGHT_HH));
  return product(row, times(row, 2, operand_dim(row, INPUT, 0)), plus(row, of_input, of_state));
}

static const Rule rules[] = {
    {"linear bmm", twice_macs, product_backward},
    {"matmul", matmul, matmul_backward},
    {"addmm", twice_macs, addmm_backward},
    {"conv1d conv2d conv3d", twice_macs, conv_backward},
    {"conv_transpose1d conv_transpose2d conv_transpose3d", twice_macs, conv_backward},
    {"einsum", einsum_forward, einsum_backward},
    {"attention", twice_macs, attention_backward},
    {"rnn gru lstm", twice_macs, recurrent_backward},
    {0},
};

const Convention torch_convention = {
    .name = "torch",
    .tool = "torch.utils.flop_counter.FlopCounterMode",
    .unit = "a multiply-accumulate is 2",
    .per_mac = 2,
    .rulebook = &(const Rulebook){.rules = rules},
};
