// The `flops` statistics that tf.compat.v1.profiler adds up, on the equivalent channels-last graph
// and on the gradient ops that TensorFlow builds for it.
#include "ir/ops/activations.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/norms.h"
#include "ir/ops/sequences.h"
#include "ir/ops/sliding.h"
#include "ir/ops/windows.h"
#include "passes/analysis/conventions/rulebook.h"

#include <math.h>

enum { BIAS = 2 };

static Size two_per_output(const Row *row) {
  return times(row, 2, output_elements(row));
}

static Size if_needed(const Row *row, int operand, Size count) {
  return row->needs_gradient[operand] ? count : size_of(0);
}

// The Sum, or BiasAddGrad, that brings a gradient like the result down to the operand's shape.
static Size unbroadcast(const Row *row, int operand) {
  if (!row->needs_gradient[operand]) {
    return size_of(0);
  }
  return minus(row, output_elements(row), operand_elements(row, operand));
}

static Size add_backward(const Row *row) {
  Size count = size_of(0);
  for (int i = 0; i < row->node->input_count; i++) {
    count = plus(row, count, unbroadcast(row, i));
  }
  return count;
}

static Size sub_backward(const Row *row) {
  return plus(row, if_needed(row, 1, output_elements(row)), add_backward(row));
}

static Size mul_backward(const Row *row) {
  return plus(row, for_each_factor(row, 0, output_elements(row)), add_backward(row));
}

static Size div_backward(const Row *row) {
  Size of_divisor = plus(row, input_elements(row), times(row, 3, output_elements(row)));
  Size count = plus(row, if_needed(row, 0, output_elements(row)), if_needed(row, 1, of_divisor));
  return plus(row, count, add_backward(row));
}

static Size clamp(const Row *row) {
  const ClampAttrs *bounds = row->node->attrs;
  return times(row, !isnan(bounds->min) + !isnan(bounds->max), input_elements(row));
}

static Size add_n(const Row *row) {
  return times(row, row->node->input_count - 1, output_elements(row));
}

static Size softmax(const Row *row) {
  return times(row, 5, input_elements(row));
}

static Size softmax_backward(const Row *row) {
  int axis = (int)((const SoftmaxAttrs *)row->node->attrs)->dim;
  Shape rows = shape_without(row->calc->arena, node_shape(row->node), axis);
  return minus(row, four_per_output(row), shape_elements(row->calc, rows));
}

static Size mse_loss(const Row *row) {
  return times(row, 3, input_elements(row));
}

static Size l2_loss(const Row *row) {
  return size_plus(row->calc, times(row, 3, input_elements(row)), -1);
}

static Size cross_entropy(const Row *row) {
  add_note(row,
           "TensorFlow's fused softmax and cross-entropy has no rule, so only the mean counts");
  return operand_elements(row, 1);
}

static Size bias_add_backward(const Row *row) {
  return unbroadcast(row, 1);
}

static Size with_bias(const Row *row, Size count) {
  return has_operand(row, BIAS) ? plus(row, count, output_elements(row)) : count;
}

static Size layer(const Row *row) {
  return with_bias(row, twice_macs(row));
}

static Size linear_backward(const Row *row) {
  return plus(row, for_each_factor(row, 0, twice_macs(row)), unbroadcast(row, BIAS));
}

static Size addmm_backward(const Row *row) {
  return plus(row, for_each_factor(row, 1, twice_macs(row)), unbroadcast(row, 0));
}

// The Sum over the batch axes along which a factor was broadcast.
static Size unbroadcast_matrices(const Row *row, int factor) {
  Shape y = node_shape(row->node);
  int matrix_axes =
      (node_input_shape(row->node, 0).rank > 1) + (node_input_shape(row->node, 1).rank > 1);
  Shape operand = node_input_shape(row->node, factor);
  Shape matrix = shape_range(operand, operand.rank > 2 ? operand.rank - 2 : 0, operand.rank);
  Shape broadcast = shape_join(row->calc->arena, shape_range(y, 0, y.rank - matrix_axes), matrix);
  return if_needed(row, factor,
                   minus(row, shape_elements(row->calc, broadcast), operand_elements(row, factor)));
}

// BatchMatMul's rule takes the summed size from the last axis of `a`, also when `a` is transposed.
static Size right_factor_backward(const Row *row) {
  Shape a = node_input_shape(row->node, 0);
  Size forward = twice_macs(row);
  if (a.rank < 3 && node_input_shape(row->node, 1).rank < 3) {
    return forward;
  }
  Size rows = a.rank > 1 ? shape_dim(a, -2) : size_of(1);
  if (forward.value == 0 || size_equal(rows, shape_dim(a, -1))) {
    return forward;
  }
  if (rows.value != shape_extent(a, -1)) {
    add_note(row, "TensorFlow overlooks that the right factor's gradient transposes the left");
  }
  return size_div(row->calc, product(row, forward, shape_dim(a, -1)), rows);
}

static Size matmul_backward(const Row *row) {
  Size count = if_needed(row, 0, twice_macs(row));
  if (row->needs_gradient[1]) {
    count = plus(row, count, right_factor_backward(row));
  }
  return plus(row, count, plus(row, unbroadcast_matrices(row, 0), unbroadcast_matrices(row, 1)));
}

// Conv2DBackpropInput and Conv2DBackpropFilter estimate the feature map as the image divided by the
// strides.
static Size backprop_estimate(const Row *row, Shape image) {
  Calc *calc = row->calc;
  Shape strides = shape_from_ints(calc->arena, ((const ConvAttrs *)row->node->attrs)->stride);
  Size points = shape_elements(calc, shape_without(calc->arena, image, 1));
  Size count = size_div(calc, product(row, times(row, 2, points), operand_elements(row, 1)),
                        shape_elements(calc, strides));
  if (count.value != twice_macs(row).value) {
    add_note(row, "TensorFlow estimates the feature map as the image divided by the strides");
  }
  return count;
}

static Size bias_alone_backward(const Row *row) {
  return plus(row, no_rule(row), unbroadcast(row, BIAS));
}

static Size conv_backward(const Row *row) {
  int64_t groups = ((const ConvAttrs *)row->node->attrs)->groups;
  if (groups > 1 && groups == operand_dim(row, 0, 1).value) {
    return bias_alone_backward(row);
  }
  Size count = unbroadcast(row, BIAS);
  if (row->needs_gradient[0] || row->needs_gradient[1]) {
    Size each = backprop_estimate(row, node_input_shape(row->node, 0));
    count = plus(row, for_each_factor(row, 0, each), count);
  }
  return count;
}

static Size conv_transpose(const Row *row) {
  return with_bias(row, backprop_estimate(row, node_shape(row->node)));
}

static Size conv_transpose_backward(const Row *row) {
  Size count = if_needed(row, 0, twice_macs(row));
  if (row->needs_gradient[1]) {
    count = plus(row, count, backprop_estimate(row, node_shape(row->node)));
  }
  return plus(row, count, unbroadcast(row, BIAS));
}

static Size bias_alone(const Row *row) {
  return with_bias(row, no_rule(row));
}

static Size taps(const Row *row) {
  return product(row, shape_elements(row->calc, kernel_of(row)), output_elements(row));
}

static Size two_per_tap(const Row *row) {
  return times(row, 2, taps(row));
}

static Size max_pool(const Row *row) {
  return row->node->results.count > 1 ? no_rule(row) : taps(row);
}

static Size max_pool_backward(const Row *row) {
  return row->node->results.count > 1 ? no_rule(row) : plus(row, taps(row), output_elements(row));
}

static bool is_global(const Row *row) {
  return size_is(shape_elements(row->calc, spatial_axes(node_shape(row->node))), 1);
}

static Size global_mean(const Row *row) {
  return is_global(row) ? input_elements(row) : no_rule(row);
}

static Size adaptive_avg_pool_backward(const Row *row) {
  return times(row, is_global(row) ? 1 : 2, even_adaptive_pool(row));
}

static Size adaptive_max_pool_backward(const Row *row) {
  return adaptive_pool_is_even(row->calc, row->node)
             ? plus(row, input_elements(row), output_elements(row))
             : no_rule(row);
}

// The norms are tf.nn.moments and tf.nn.batch_normalization, which folds the scale and the shift
// into the statistics.
static Size norm(const Row *row, int per_element, int per_mean, Size means) {
  return plus(row, times(row, per_element, input_elements(row)), times(row, per_mean, means));
}

static Size batch_norm(const Row *row) {
  return norm(row, batch_norm_trains(row->node) ? 6 : 2, has_operand(row, 1) ? 6 : 5,
              operand_dim(row, 0, 1));
}

static Size normalised_rows(const Row *row) {
  Shape x = node_input_shape(row->node, 0);
  int dims = (int)((const NormAttrs *)row->node->attrs)->dims;
  return shape_elements(row->calc, shape_range(x, 0, x.rank - dims));
}

static Size layer_norm(const Row *row) {
  if (!has_operand(row, 1)) {
    return norm(row, 6, 5, normalised_rows(row));
  }
  return has_operand(row, BIAS) ? norm(row, 9, 3, normalised_rows(row))
                                : norm(row, 8, 4, normalised_rows(row));
}

static Size rms_norm(const Row *row) {
  return norm(row, 4, 3, normalised_rows(row));
}

static Size channel_norm(const Row *row, Size groups) {
  Size batch = operand_dim(row, 0, 0);
  Size means = product(row, batch, groups);
  if (!has_operand(row, 1)) {
    return norm(row, 6, 5, means);
  }
  return norm(row, 6, 3, plus(row, means, product(row, batch, operand_dim(row, 0, 1))));
}

static Size group_norm(const Row *row) {
  return channel_norm(row, size_of(((const NormAttrs *)row->node->attrs)->num_groups));
}

static Size instance_norm(const Row *row) {
  return channel_norm(row, operand_dim(row, 0, 1));
}

static Size attention(const Row *row) {
  bool masked =
      has_operand(row, 3) || ((const AttentionAttrs *)row->node->attrs)->causal != CAUSAL_NONE;
  Size scores = shape_elements(row->calc, attention_scores_shape(row->calc->arena, row->node));
  return plus(row, twice_macs(row), times(row, masked ? 7 : 6, scores));
}

static const Rule rules[] = {
    {"add", output_elements, add_backward},
    {"sub", output_elements, sub_backward},
    {"mul", output_elements, mul_backward},
    {"div", output_elements, div_backward},
    {"pow maximum minimum reciprocal", output_elements, NULL},
    {"less less_equal greater greater_equal equal not_equal", output_elements, NULL},
    {"neg", output_elements, output_elements},
    {"square log", output_elements, two_per_output},
    {"exp", no_rule, output_elements},
    {"rsqrt", two_per_output, four_per_output},
    {"squared_difference", two_per_output, NULL},
    {"clamp", clamp, NULL},
    {"add_n", add_n, add_backward},
    {"softmax", softmax, softmax_backward},
    {"l2_loss", l2_loss, input_elements},
    {"sum", elements_removed, nothing},
    {"argmax argmin", elements_removed, NULL},
    {"mean", input_elements, input_elements},
    {"bias_add", output_elements, bias_add_backward},
    {"linear", layer, linear_backward},
    {"matmul bmm", twice_macs, matmul_backward},
    {"addmm", layer, addmm_backward},
    {"conv1d conv2d", layer, conv_backward},
    {"conv3d", layer, bias_alone_backward},
    {"conv_transpose1d conv_transpose2d", conv_transpose, conv_transpose_backward},
    {"conv_transpose3d", bias_alone, bias_alone_backward},
    {"dilation2d", two_per_tap, NULL},
    {"max_pool1d max_pool2d", max_pool, max_pool_backward},
    {"avg_pool1d avg_pool2d", taps, two_per_tap},
    {"adaptive_avg_pool1d adaptive_avg_pool2d", even_adaptive_pool, adaptive_avg_pool_backward},
    {"adaptive_avg_pool3d", global_mean, global_mean},
    {"adaptive_max_pool1d adaptive_max_pool2d", even_adaptive_pool, adaptive_max_pool_backward},
    {"batch_norm", batch_norm, NULL},
    {"layer_norm", layer_norm, NULL},
    {"rms_norm", rms_norm, NULL},
    {"group_norm", group_norm, NULL},
    {"instance_norm", instance_norm, NULL},
    {"attention", attention, NULL},
    {"mse_loss", mse_loss, NULL},
    {"cross_entropy", cross_entropy, NULL},
    {0},
};

const Convention tensorflow_convention = {
    .name = "tensorflow",
    .tool = "tf.compat.v1.profiler",
    .unit = "a multiply-accumulate is 2",
    .per_mac = 2,
    .rulebook =
        &(const Rulebook){.rules = rules, .adds_up_gradients = true, .counts_the_update = true},
};
