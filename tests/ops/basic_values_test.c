// The values, types and gradients of the basic ops at their edges. The expected numbers are
// PyTorch's, except that bools add as integers.
#include "tests/ops/evaluate.h"

#include "passes/transform/gradients/backward.h"

#include <math.h>
#include <string.h>

enum { ELEMENTS = 8 };

// Expressions see this as `x`, and truncated to i32 as `n`.
static const float x[ELEMENTS] = {-4, -1, 0, 0.5F, 3, 6, 0.5F, 6};

typedef struct {
  const char *expression, *type;
  double expected[ELEMENTS];
} ValueCase;

static const ValueCase values[] = {
    {"x % -2.5", "f32[2, 4]", {-1.5, -1, 0, -2, -2, -1.5, -2, -1.5}},
    {"quantize(x, full([], 0.04))", "i8[2, 4]", {-100, -25, 0, 12, 75, 127, 12, 127}},
    {"quantize(x, full([2, 1], 1), 3, 'u4')", "u4[2, 4]", {0, 2, 3, 3, 6, 9, 3, 9}},
    {"quantize(full([1], 123456789, 'f64'), full([], 1.0), dtype='i32') - 123456780",
     "i32[1]",
     {9}},
    {"dequantize(full([1], 2147483647, 'i32'), 1.0, -1) / 1073741824", "f32[1]", {2}},
    {"dequantize(n, full([4], 0.5), full([], -2, 'i32'))",
     "f32[2, 4]",
     {-1, 0.5, 1, 1, 2.5, 4, 1, 4}},
    {"cumsum(x, 1)", "f32[2, 4]", {-4, -5, -5, -4.5, 3, 9, 9.5, 15.5}},
    {"cumsum(x > 0, -2)", "i64[2, 4]", {0, 0, 0, 1, 1, 1, 1, 2}},
    {"flip(x, [0, -1])", "f32[2, 4]", {6, 0.5, 6, 3, 0.5, 0, -1, -4}},
    {"tril(x, 1)", "f32[2, 4]", {-4, -1, 0, 0, 3, 6, 0.5, 0}},
    {"tril(n > 0, -1)", "bool[2, 4]", {0, 0, 0, 0, 1, 0, 0, 0}},
    {"triu(n)", "i32[2, 4]", {-4, -1, 0, 0, 0, 6, 0, 6}},
    {"repeat_interleave(x[:, :2], 2, 0)", "f32[4, 2]", {-4, -1, -4, -1, 3, 6, 3, 6}},
    {"repeat_interleave(x[:, :2], 2)", "f32[8]", {-4, -4, -1, -1, 3, 3, 6, 6}},
    {"constant([1, 0.5, -2, 3]) * x[1]", "f32[4]", {3, 3, -1, 18}},
    {"constant([7, -2], 'i32')", "i32[2]", {7, -2}},
    // Each position and the one two before it, which counts ten times.
    {"conv1d(x[:, none], 1, 2, 1, 'causal', 2, bias=false, weight=constant([10, 1])[none, none])",
     "f32[2, 1, 4]",
     {-4, -1, -40, -9.5, 3, 6, 30.5, 66}},
    {"max_pool1d(x[:, none], 2, 2, 'causal')", "f32[2, 1, 2]", {-4, 0, 3, 6}},
    {"x // 2", "f32[2, 4]", {-2, -1, 0, 0, 1, 3, 0, 3}},
    {"fmod(x, 2.5)", "f32[2, 4]", {-1.5, -1, 0, 0.5, 0.5, 1, 0.5, 1}},
    {"n % -3", "i32[2, 4]", {-1, -1, 0, 0, 0, 0, 0, 0}},
    {"n // 3", "i32[2, 4]", {-2, -1, 0, 0, 1, 2, 0, 2}},
    {"n / 4", "f32[2, 4]", {-1, -0.25, 0, 0, 0.75, 1.5, 0, 1.5}},
    {"n * 0.5", "f32[2, 4]", {-2, -0.5, 0, 0, 1.5, 3, 0, 3}},
    {"n ** 2", "i32[2, 4]", {16, 1, 0, 0, 9, 36, 0, 36}},
    {"n > 0.5", "bool[2, 4]", {0, 0, 0, 0, 1, 1, 0, 1}},
    {"n * cast(sum(x), 'f64')", "f64[2, 4]", {-44, -11, 0, 0, 33, 66, 0, 66}},
    {"x * cast(sum(x), 'f64')", "f32[2, 4]", {-44, -11, 0, 5.5, 33, 66, 5.5, 66}},
    {"(x > 0) * (x < 6)", "bool[2, 4]", {0, 0, 0, 1, 1, 0, 1, 0}},
    {"(x > 0) + (x < 6)", "i64[2, 4]", {1, 1, 1, 2, 2, 1, 2, 1}},
    {"bitwise_or(x < 0, bitwise_not(x < 6))", "bool[2, 4]", {1, 1, 0, 0, 0, 1, 0, 1}},
    {"exp(n)", "f32[2, 4]", {0.0183156, 0.367879, 1, 1, 20.0855, 403.429, 1, 403.429}},
    {"round(x * 3) + floor(-x)", "f32[2, 4]", {-8, -2, 0, 1, 6, 12, 1, 12}},
    {"clamp(n, -1, 3)", "i32[2, 4]", {-1, -1, 0, 0, 3, 3, 0, 3}},
    {"clamp(n, max=0.5)", "f32[2, 4]", {-4, -1, 0, 0, 0.5, 0.5, 0, 0.5}},
    {"clamp(x, 2, 1)", "f32[2, 4]", {1, 1, 1, 1, 1, 1, 1, 1}},
    {"sigmoid(x * 50)", "f32[2, 4]", {0, 1.92875e-22, 0.5, 1, 1, 1, 1, 1}},
    {"silu(x * 50)", "f32[2, 4]", {0, -9.64375e-21, 0, 25, 150, 300, 25, 300}},
    {"mish(x * 50)", "f32[2, 4]", {0, -9.64375e-21, 0, 25, 150, 300, 25, 300}},
    {"softplus(x * 50)", "f32[2, 4]", {0, 1.92875e-22, 0.693147, 25, 150, 300, 25, 300}},
    {"softplus(x, 2, 5)",
     "f32[2, 4]",
     {0.000167703, 0.063464, 0.346574, 0.656631, 3, 6, 0.656631, 6}},
    {"elu(x, 0.5)", "f32[2, 4]", {-0.490842, -0.31606, 0, 0.5, 3, 6, 0.5, 6}},
    {"gelu(x)", "f32[2, 4]", {-0.000126719, -0.158655, 0, 0.345731, 2.99595, 6, 0.345731, 6}},
    {"gelu(x, 'tanh')",
     "f32[2, 4]",
     {-7.02143e-05, -0.158808, 0, 0.345714, 2.99636, 6, 0.345714, 6}},
    {"hardswish(x)", "f32[2, 4]", {0, -0.333333, 0, 0.291667, 3, 6, 0.291667, 6}},
    {"threshold(x, 0.5, 9)", "f32[2, 4]", {9, 9, 9, 9, 3, 6, 9, 6}},
    {"softmax(x + 200)",
     "f32[2, 4]",
     {0.00603497, 0.121216, 0.329498, 0.543251, 0.0242406, 0.486885, 0.00198979, 0.486885}},
    {"log_softmax(x * 50, 0)", "f32[2, 4]", {-350, -350, -25, -275, 0, 0, 0, 0}},
    {"cross_entropy(x, arange(2) + 1)", "f32[]", {4.16496}},
    {"mse_loss(x, x[0])", "f32[]", {16.0625}},
    {"l2_loss(x)", "f32[]", {49.25}},
    {"sum(x > 0, 1)", "i64[2]", {1, 4}},
    {"sum(x[:, 2:2], 1)", "f32[2]", {0, 0}},
    {"mean(x, 0, true)", "f32[1, 4]", {-0.5, 2.5, 0.25, 3.25}},
    {"amin(x, -1)", "f32[2]", {-4, 0.5}},
    {"argmax(x)", "i64[]", {5}},
    {"argmin(x, 1)", "i64[2]", {0, 2}},
    {"topk(x[0], 3)[1]", "i64[3]", {3, 2, 1}},
    {"top_mask(x[0], 2) * 1", "i64[4]", {0, 0, 1, 1}},
    {"top_mask(x[0], 9) * 1", "i64[4]", {1, 1, 1, 1}},
    {"x[-1, 9:0:-2]", "f32[2]", {6, 6}},
    {"x[:, -3:-1]", "f32[2, 2]", {-1, 0, 6, 0.5}},
    {"chunk(x, 3, 1)[1]", "f32[2, 2]", {0, 0.5, 0.5, 6}},
    {"split(x, 3, -1)[1]", "f32[2, 1]", {0.5, 6}},
    {"concat([n[0], x[0]])", "f32[8]", {-4, -1, 0, 0, -4, -1, 0, 0.5}},
    {"stack([x[0], x[1]], -1)", "f32[4, 2]", {-4, 3, -1, 6, 0, 0.5, 0.5, 6}},
    {"roll(x, [1, -5], [0, 1])", "f32[2, 4]", {6, 0.5, 6, 3, -1, 0, 0.5, -4}},
    {"pad(x, [1, -2], value=7)", "f32[2, 3]", {7, -4, -1, 7, 3, 6}},
    {"pad(x, [2, -2], 'reflect')", "f32[2, 4]", {0, -1, -4, -1, 0.5, 6, 3, 6}},
    {"pad(x, [-2, 2], 'replicate')", "f32[2, 4]", {0, 0.5, 0.5, 0.5, 0.5, 6, 6, 6}},
    {"pad(x, [1, -1], 'circular')", "f32[2, 4]", {0, -4, -1, 0, 0.5, 3, 6, 0.5}},
    {"pixel_shuffle(reshape(x, [4, 1, 2]), 2)", "f32[1, 2, 4]", {-4, 0, -1, 0.5, 3, 0.5, 6, 6}},
    {"index_select(x, 1, 3 - arange(2))", "f32[2, 2]", {0.5, 0, 6, 0.5}},
    {"flatten(sum(x))", "f32[1]", {11}},
    {"x[0] * full([], 2) + ones([4]) + zeros([1])", "f32[4]", {-7, -1, 1, 2}},
    {"layer_norm(x)",
     "f32[2, 4]",
     {-1.64706, 0.0716114, 0.644502, 0.930948, -0.380187, 0.923312, -1.46644, 0.923312}},
    {"rms_norm(x)",
     "f32[2, 4]",
     {-1.92617, -0.481543, 0, 0.240772, 0.66564, 1.33128, 0.11094, 1.33128}},
    {"group_norm(x, 2)",
     "f32[2, 4]",
     {-0.999998, 0.999998, -0.99992, 0.99992, -0.999998, 0.999998, -0.999999, 0.999999}},
    {"instance_norm(unsqueeze(x, 0))",
     "f32[1, 2, 4]",
     {-1.64706, 0.0716113, 0.644502, 0.930948, -0.380187, 0.923312, -1.46644, 0.923312}},
    {"batch_norm(x, 3)", "f32[2, 4]", {-2, -0.5, 0, 0.25, 1.5, 3, 0.25, 3}},
    {"dropout(x)", "f32[2, 4]", {-4, -1, 0, 0.5, 3, 6, 0.5, 6}},
};

// The gradient of the sum, at kinks, at ties and where an exponential overflows.
static const ValueCase gradients[] = {
    {"relu(x)", "f32[2, 4]", {0, 0, 0, 1, 1, 1, 1, 1}},
    {"maximum(0, x)", "f32[2, 4]", {0, 0, 0.5, 1, 1, 1, 1, 1}},
    {"where(x < 0, 0, x)", "f32[2, 4]", {0, 0, 1, 1, 1, 1, 1, 1}},
    {"x * (x > 0)", "f32[2, 4]", {0, 0, 0, 1, 1, 1, 1, 1}},
    {"minimum(x, 0.5)", "f32[2, 4]", {1, 1, 1, 0.5, 0, 0, 0.5, 0}},
    {"abs(x)", "f32[2, 4]", {-1, -1, 0, 1, 1, 1, 1, 1}},
    {"clamp(x, -1, 3)", "f32[2, 4]", {0, 0, 1, 1, 0, 0, 1, 0}},
    {"relu6(x)", "f32[2, 4]", {0, 0, 0, 1, 1, 0, 1, 0}},
    {"leaky_relu(x)", "f32[2, 4]", {0.01, 0.01, 0.01, 1, 1, 1, 1, 1}},
    {"prelu(x)", "f32[2, 4]", {0.25, 0.25, 0.25, 1, 1, 1, 1, 1}},
    {"hardsigmoid(x)", "f32[2, 4]", {0, 0.166667, 0.166667, 0.166667, 0, 0, 0.166667, 0}},
    {"hardswish(x)", "f32[2, 4]", {0, 0.166667, 0.5, 0.666667, 1, 1, 0.666667, 1}},
    {"threshold(x, 0.5, 9)", "f32[2, 4]", {0, 0, 0, 0, 1, 1, 0, 1}},
    {"amax(x, 1)", "f32[2, 4]", {0, 0, 0, 1, 0, 0.5, 0, 0.5}},
    {"max_pool1d(unsqueeze(x, 0), 4)", "f32[2, 4]", {0, 0, 0, 1, 0, 1, 0, 0}},
    {"x ** 0", "f32[2, 4]", {0, 0, 0, 0, 0, 0, 0, 0}},
    {"abs(x) ** (x * 0 + 2)", "f32[2, 4]", {-8, -2, 0, 1, 6, 12, 1, 12}},
    {"elu(x * 50)", "f32[2, 4]", {0, 9.64375e-21, 50, 50, 50, 50, 50, 50}},
    {"softplus(x * 50)", "f32[2, 4]", {0, 9.64375e-21, 25, 50, 50, 50, 50, 50}},
    {"sigmoid(x * 50)", "f32[2, 4]", {0, 9.64375e-21, 12.5, 0, 0, 0, 0, 0}},
    {"mish(x * 50)", "f32[2, 4]", {0, -4.72544e-19, 30, 50, 50, 50, 50, 50}},
    {"silu(x * 50)", "f32[2, 4]", {0, -4.72544e-19, 25, 50, 50, 50, 50, 50}},
};

static Graph *model_of(const char *expression, bool training) {
  const char *format = "net m(x: f32[2, 4]) { n = cast(x, 'i32'); return %s }";
  return test_graph(string_format(test_arena(), format, expression), training);
}

static void check_last_output(const Graph *graph, const ValueCase *row) {
  int output = graph->outputs.count - 1;
  assert_string_equal(type_text(test_arena(), graph->outputs.items[output].value->type), row->type);
  Evaluation evaluation = evaluation_new(graph);
  memcpy(executor_input(evaluation.executor, 0), x, sizeof x);
  evaluation_run(evaluation);
  for (int i = 0; i < evaluation_output_count(evaluation, output); i++) {
    double value = evaluation_output(evaluation, output, i);
    if (!(fabs(value - row->expected[i]) <= 1e-6 + (1e-5 * fabs(row->expected[i])))) {
      fail_msg("element %d is %.7g, not %.7g", i, value, row->expected[i]);
    }
  }
  evaluation_free(evaluation);
}

static void value_is_pytorchs(void **state) {
  const ValueCase *row = *state;
  Graph *model = model_of(row->expression, false);
  model->training = true; // So that work on weights alone is done, and counted, in the run.
  check_last_output(model, row);
}

static void gradient_is_pytorchs(void **state) {
  const ValueCase *row = *state;
  BackwardRequest request = {0};
  list_push(test_arena(), &request.gradient_inputs, "x");
  const Backward *backward = backward_build(test_arena(), model_of(row->expression, true), &request,
                                            test_diags(), test_limits());
  check_last_output(backward->graph, row);
}

int main(void) {
  return run_rows(value_is_pytorchs, values) + run_rows(gradient_is_pytorchs, gradients);
}
