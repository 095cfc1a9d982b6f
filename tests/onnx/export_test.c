// Exports `.net` models and imports them again. Each must keep its MACs and its outputs, and be
// written with the op that runtimes expect. tests/peers/onnx_round_trip.py asks ONNX Runtime too.
#include "frontend/onnx/file/proto.h"
#include "tests/harness.h"
#include "tests/onnx/outputs.h"

typedef struct {
  const char *name, *input, *expression;
  const char *op_type; // One that the file must hold.
} Case;

#define IMAGE "f32[2, 4, 7, 6]"
#define TOKENS "f32[2, 5, 4]"

static const Case cases[] = {
    {"a matrix through linear", "f32[3, 4]", "linear(x, 5)", "Gemm"},
    {"tokens through linear", TOKENS, "linear(x, 5) |> gelu(\"tanh\")", "Gelu"},
    {"products", TOKENS, "addmm(x[0, 0], x[0], bmm(transpose(x, 1, 2), x)[1])", "Gemm"},
    {"einsum", TOKENS, "einsum(\"bij,bkj,bkl->li\", x, x, x)", "MatMul"},
    {"a diagonal", "f32[4, 4]", "einsum(\"ii->i\", x)", "Gather"},
    {"a convolution", IMAGE, "conv2d(x, 6, 3, stride=2, padding=\"same\", groups=2) |> relu6()",
     "Conv"},
    {"its transpose", IMAGE, "conv_transpose2d(x, 3, 3, stride=2, padding=1, output_padding=1)",
     "ConvTranspose"},
    {"output padding past the stride", IMAGE,
     "conv_transpose2d(x, 3, 3, padding=1, output_padding=1, dilation=2)", "Pad"},
    {"f64", "f64[1, 2, 5]", "conv1d(x, 3, 2, stride=2, padding=1)", "Pad"},
    {"dilation", IMAGE, "dilation2d(x, 3, padding=\"same\")", "ReduceMax"},
    {"a pool that rounds up", IMAGE, "max_pool2d(x, 3, 2, 1, ceil_mode=true)", "MaxPool"},
    {"an average with its padding", IMAGE, "avg_pool2d(x, 3, 2, 1)", "AveragePool"},
    {"both at once", IMAGE, "avg_pool2d(x, 3, 2, 1, ceil_mode=true)", "ReduceSum"},
    {"a global pool", IMAGE, "adaptive_avg_pool2d(x, 1)", "GlobalAveragePool"},
    {"an even adaptive pool", IMAGE, "adaptive_max_pool2d(x, [7, 2])", "MaxPool"},
    {"an uneven one", IMAGE, "adaptive_avg_pool2d(x, 4)", "Gather"},
    {"unpooling", IMAGE,
     "max_unpool2d(max_pool2d(x, 2), max_pool2d(x, 2, return_indices=true)[1], 2)",
     "ScatterElements"},
    {"batch norm", IMAGE, "batch_norm(x) |> hardswish() |> batch_norm(affine=false)",
     "BatchNormalization"},
    {"group norm", IMAGE, "group_norm(x, 2) |> silu() |> instance_norm()", "InstanceNormalization"},
    {"layer norm", TOKENS, "layer_norm(x, 2) |> rms_norm()", "LayerNormalization"},
    {"activations", IMAGE,
     "x |> elu() |> prelu(4) |> leaky_relu() |> softplus() |> mish() |> hardsigmoid()",
     "HardSigmoid"},
    {"softmax", TOKENS, "softmax(x, 1) + log_softmax(x) + clamp(x, max=0.5)", "Softmax"},
    {"bools in arithmetic", TOKENS,
     "x * (x > 0) + where(x != 0.5, 1, 2) + (x // 0.3) + cast((x > 0) + (x < 0.5), \"i8\")",
     "Cast"},
    {"reductions", TOKENS, "mean(x, 1) + sum(x, 1) + amin(x) + argmax(x) + argmin(x, 1)",
     "ReduceMean"},
    {"the largest", TOKENS, "topk(x, 2)[0]", "TopK"},
    {"an embedding", "f32[3]", "embedding(cast(x > 0, \"i32\"), 2, 4)", "Gather"},
    {"views", IMAGE, "expand(permute(x[:, ::-2, 1, 1:5], [2, 0, 1]), [3, 4, 2, 2])", "Slice"},
    {"padding", IMAGE, "x |> pad([1, 2, 0, 1], \"reflect\") |> pad([1, -1], value=2) |> roll(2, 3)",
     "Pad"},
    {"resizing", IMAGE, "interpolate(x, scale_factor=2) |> interpolate([5, 9], mode=\"bilinear\")",
     "Resize"},
    {"by an odd factor", IMAGE, "interpolate(x, scale_factor=1.3, mode=\"bilinear\")", "Gather"},
    {"sampling", IMAGE, "grid_sample(x, x[:, :, :, :2])", "GridSample"},
    {"attention", TOKENS, "multi_head_attention(x, 2, causal=true)", "Softmax"},
    {"grouped and masked", IMAGE, "attention(rope(x), x[:, :2], x[:, 2:], x[0, 0, :, :1] > 0)",
     "Softmax"},
    {"a cache", IMAGE, "attention(x, kv_cache(x, 2), kv_cache(x, 2), causal=\"lower_right\")",
     "Concat"},
    {"an LSTM", TOKENS, "lstm(x, 3, bidirectional=true)", "LSTM"},
    {"other cells", TOKENS, "gru(x, 3) |> rnn(2, bias=false)", "GRU"},
    {"half precision", "f16[2, 4]", "linear(x, 3)", "Gemm"},
    {"the input itself", "f32[3]", "x", "Identity"},
};

static bool holds_op(const char *path, const char *op_type) {
  Bytes bytes;
  assert_true(file_map(test_arena(), test_diags(), path, &bytes));
  const OnnxGraph *graph =
      onnx_parse(test_arena(), bytes, NOWHERE, test_diags(), test_limits())->graph;
  for (int i = 0; i < graph->nodes.count; i++) {
    if (string_equal(graph->nodes.items[i].op_type, op_type)) {
      return true;
    }
  }
  return false;
}

static const char *source_file(const Case *row) {
  return test_write("model.net", string_format(test_arena(), "net model(x: %s) { return %s }",
                                               row->input, row->expression));
}

static const char *total_macs(const char *path) {
  return report_text(run_netc_ok(NULL, "%s", path).report, "total/macs");
}

static void survives_a_round_trip(void **state) {
  const Case *row = *state;
  const char *source = source_file(row);
  const char *exported = test_path("model.onnx");
  run_netc_ok(NULL, "--emit onnx %s -o %s", source, exported);
  assert_true(holds_op(exported, row->op_type));
  assert_string_equal(total_macs(exported), total_macs(source));
  assert_same_outputs(run_for_outputs(exported), run_for_outputs(source));
}

static const char large[] =
    "net large(x: f32[1, 64]) { return x |> linear(64) as a |> linear(3) as \"b.0\" }";

static void moves_large_weights_to_a_second_file(void **state) {
  (void)state;
  const char *source = test_write("large.net", large);
  const char *path = test_path("large.onnx");
  run_netc_ok(NULL, "--emit onnx %s -o %s --limit onnx_bytes=10000", source, path);
  assert_true(file_exists(test_path("large.onnx.data")));
  assert_same_outputs(run_for_outputs(path), run_for_outputs(source));
  Outcome outcome = run_netc_ok(NULL, "%s --limit onnx_bytes=10000", path);
  assert_string_equal(report_text(outcome.report, "ops/1/name"), "b.0.Gemm");
  assert_contains(run_netc(large, "--emit onnx --limit onnx_bytes=10000").messages,
                  "model.onnx.data");
}

static void takes_state_in_and_out_on_request(void **state) {
  (void)state;
  const char *source =
      "net n(x: f32[2, 3]) { return y=kv_cache(x, 4) as old + kv_cache(x, 0)[:1] }";
  const char *path = test_path("state.onnx");
  assert_contains(run_netc_ok(source, "--emit onnx -o %s", path).messages, "--state-io");
  assert_int_equal(report_at(run_netc_ok(NULL, "%s", path).report, "inputs")->count, 1);
  assert_string_equal(run_netc_ok(source, "--emit onnx --state-io -o %s", path).messages, "");
  const Tree *report = run_netc_ok(NULL, "%s", path).report;
  assert_string_equal(
      report_text(report, "inputs"),
      "[{name: x, dtype: f32, shape: [2, 3]}, {name: old.cache, dtype: f32, shape: [4, 3]}]");
  assert_string_equal(report_text(report, "outputs/1"),
                      "{name: next.old.cache, dtype: f32, shape: [6, 3]}");
  assert_string_equal(report_text(report, "outputs/2/shape"), "[2, 3]");
}

static void refuses_what_it_cannot_write(void **state) {
  (void)state;
  assert_int_equal(run_netc(large, "--emit onnx --backward").status, 2);
  assert_int_equal(run_netc("net n(x: f32[2]) { return custom([x], [2]) }", "--emit onnx").status,
                   1);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(moves_large_weights_to_a_second_file),
                                     cmocka_unit_test(takes_state_in_and_out_on_request),
                                     cmocka_unit_test(refuses_what_it_cannot_write)};
  return run_rows(survives_a_round_trip, cases) +
         cmocka_run_group_tests_name("files", tests, NULL, NULL);
}
