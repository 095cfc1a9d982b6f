// The figures of whole models. Each expected value is worked out beside its row.
#include "tests/harness.h"

typedef struct {
  const char *name, *options, *inputs, *body;
  const char *path, *expected;
} FigureCase;

#define TWO_LAYERS "return x |> linear(16) as a |> relu() |> linear(4, bias=false) as b"
#define SHARED_LAYER "for i in range(3) { x = linear(x, 8) as shared step }\n return x"
#define TIED                                                                                       \
  "w = weight([10, 4]) as table\n return linear(embedding(x, 10, 4, weight=w), 10, bias=false, "   \
  "weight=w)"
#define NESTED "return x |> linear(8) as \"a.b.c\" |> linear(8) as d |> linear(2) as \"a.e\""
#define EXPERTS                                                                                    \
  "gates, chosen = topk(linear(x, 4, bias=false), 2)\n return moe(x, gates, chosen, expert, 4)"
#define CACHE "return kv_cache(x, 5), kv_cache(x * 2, 5)"
#define STATE                                                                                      \
  "s = state('s', x.shape); n = state('n', 3, 'i64'); keep(n, n + 1)\n return keep(s, s + x)"

static const FigureCase cases[] = {
    // 8 * 16 + 16 + 16 * 4
    {"params", "", "x: f32[2, 8]", TWO_LAYERS, "total/params", "208"},
    // 2 * (8 * 16 + 16 * 4)
    {"macs", "", "x: f32[2, 8]", TWO_LAYERS, "total/macs", "384"},
    // 2 * 384, 32 for the bias and 32 for relu
    {"flops", "", "x: f32[2, 8]", TWO_LAYERS, "total/flops", "832"},
    // 2 * 16 + 2 * 4
    {"activations", "", "x: f32[2, 8]", TWO_LAYERS, "total/activations", "40"},
    // 4 * (16 + 144 + 32 + 32 + 64)
    {"bytes read", "", "x: f32[2, 8]", TWO_LAYERS, "total/bytes_read", "1152"},
    // 4 * (32 + 32 + 8)
    {"bytes written", "", "x: f32[2, 8]", TWO_LAYERS, "total/bytes_written", "288"},
    {"a row's inputs are not its weights", "", "x: f32[2, 8]", TWO_LAYERS, "ops/0/inputs",
     "[[2, 8]]"},
    {"calls by op", "", "x: f32[2, 8]", TWO_LAYERS, "by_op/linear/calls", "2"},
    // (2^22)^3
    {"exact past 64 bits", "", "x: f32[4194304, 4194304]", "return x @ x", "total/macs",
     "73786976294838206464"},
    {"running statistics are buffers", "", "x: f32[2, 3, 4]", "return batch_norm(x)",
     "total/buffers", "6"},

    {"shared weights count once", "", "x: f32[1, 8]", SHARED_LAYER, "total/params", "72"},
    {"shared work counts each time", "", "x: f32[1, 8]", SHARED_LAYER, "total/macs", "192"},
    {"the first call owns a shared weight", "", "x: f32[1, 8]", SHARED_LAYER, "ops/1/params", "0"},
    {"tied weights count once", "", "x: i64[3]", TIED, "total/params", "40"},
    {"an unused weight counts", "", "x: f32[2]", "w = weight([5]) as w\n return x", "total/params",
     "5"},

    // 72 + 18, although `d` runs between them
    {"a module gathers its ops", "", "x: f32[1, 8]", NESTED, "by_module/a/params", "90"},
    {"an inner module", "", "x: f32[1, 8]", NESTED, "by_module/a.b/macs", "64"},

    // relu holds its operand and its result: 2 * 4 * 32
    {"peak", "", "x: f32[2, 8]", TWO_LAYERS, "total/peak_memory", "256"},
    {"the op at the peak", "", "x: f32[2, 8]", TWO_LAYERS, "peak/op", "relu_0"},
    {"the tensors at the peak", "", "x: f32[2, 8]", TWO_LAYERS, "peak/tensors/0",
     "{name: a, dtype: f32, shape: [2, 16], bytes: 128}"},
    // x, exp and sin together
    {"a skip connection stays alive", "", "x: f32[10]", "return x + sin(exp(x))",
     "total/peak_memory", "120"},
    {"a view takes no memory", "", "x: f32[2, 5]", "return reshape(x, [10])", "total/peak_memory",
     "40"},
    {"a view keeps its owner alive", "", "x: f32[2, 5]",
     "v = reshape(x, [10])\n return v + sin(exp(v))", "ops/2/live_bytes", "120"},
    // exp stays as an output while sin, cos and its result come and go
    {"outputs stay to the end", "", "x: f32[10]", "return exp(x), cos(sin(x))", "ops/2/live_bytes",
     "120"},
    {"a later input is there from the start", "", "x: f32[10], y: f32[1]", "return sum(exp(x)) + y",
     "ops/0/live_bytes", "84"},
    {"no ops", "", "x: f32[10]", "return x", "total/peak_memory", "40"},

    {"a constant row is marked", "", "x: f32[4]", "return x + exp(ones([4]))", "ops/1/constant",
     "true"},
    {"a constant row is free", "", "x: f32[4]", "return x + exp(ones([4]))", "total/flops", "4"},
    {"a declared row is marked", "", "x: f32[4]", "return custom([x], [4], macs=7)",
     "ops/0/declared", "true"},
    {"several results", "", "x: f32[5]", "a, b = split(x, [2, 3])\n return a, b", "ops/0/shapes",
     "[[2], [3]]"},

    {"--dtype sizes weights", "--dtype bf16", "x: f32[2, 8]", TWO_LAYERS, "total/weight_bytes",
     "416"},
    {"--dtype sizes traffic", "--dtype f16", "x: f32[2, 8]", TWO_LAYERS, "total/bytes_read", "576"},
    {"--dtype sizes the peak", "--dtype f16", "x: f32[2, 8]", TWO_LAYERS, "total/peak_memory",
     "128"},
    {"--dtype leaves integers", "--dtype f16", "x: i64[3]", TIED, "inputs/0/dtype", "i64"},
    // 144 + 64 weights, and 2 * (16 + 16 + 4) results
    {"8-bit floats", "--dtype f8", "x: f32[2, 8]", TWO_LAYERS, "total/weight_bytes", "208"},
    {"8-bit floats as written", "", "x: f8[2, 8]", TWO_LAYERS, "total/bytes_written", "72"},
    {"4-bit weights", "--weight-dtype i4", "x: f32[2, 8]", TWO_LAYERS, "total/weight_bytes", "104"},
    {"--weight-dtype leaves activations", "--weight-dtype i4", "x: f32[2, 8]", TWO_LAYERS,
     "total/bytes_written", "288"},
    // 18 bytes for each of the 16 + 4 rows, and for the bias
    {"whole blocks", "--weight-dtype q4_0", "x: f32[2, 8]", TWO_LAYERS, "total/weight_bytes",
     "378"},
    // 99 ids of 8 bytes, and for each a row of 40 in two blocks of 18 bytes
    {"a lookup reads whole blocks", "--weight-dtype q4_0", "x: i64[1, 99]",
     "return embedding(x, 100, 40)", "total/bytes_read", "4356"},
    // 4 * 144 for a; for b, 64 / 2 and a 2-byte scale for each of 4 * 2 groups
    {"scales of groups", "--weight-dtype b.*=i4:group=8", "x: f32[2, 8]", TWO_LAYERS,
     "total/weight_bytes", "624"},
    // each of the 4 rows of 16 needs 2 groups of 10
    {"a group ends with its row", "--weight-dtype b.*=i4:group=10", "x: f32[2, 8]", TWO_LAYERS,
     "ops/2/weight_bytes", "48"},
    // 208 + 16
    {"a later format wins", "--weight-dtype i8 --weight-dtype *.bias=f16", "x: f32[2, 8]",
     TWO_LAYERS, "total/weight_bytes", "224"},
    // 3 * 8 for the ids, and 3 rows of 4 bytes
    {"a lookup reads its rows", "--weight-dtype i8", "x: i64[3]", TIED, "ops/0/bytes_read", "36"},

    {"frozen weights", "--freeze a.*", "x: f32[2, 8]", TWO_LAYERS, "total/trainable_params", "64"},
    // the router's 32, and 72 for each expert
    {"all experts", "", "x: f32[3, 8]", EXPERTS, "total/params", "320"},
    {"active experts", "", "x: f32[3, 8]", EXPERTS, "total/active_params", "176"},
    // One token visits each of the 4 experts half of the time: 3 × 72 / 2 floats and 72 / 2 bytes.
    // It
    // also reads 8 + 2 floats and 2 indices.
    {"each expert is read at its own type", "--weight-dtype moe_0.3.*=i8", "x: f32[1, 8]", EXPERTS,
     "by_op/moe/bytes_read", "524"},
    // 2 caches of [2, 3, 5 + 1, 4] at 2 bytes
    {"KV cache", "--dtype bf16", "x: f32[2, 3, 1, 4]", CACHE, "total/state_bytes", "576"},
    {"KV bytes per token", "--dtype bf16", "x: f32[2, 3, 1, 4]", CACHE,
     "total/state_bytes_per_token", "48"},
    // [2, 8] at 2 bytes, and [3] at 8
    {"state", "--dtype bf16", "x: f32[2, 8]", STATE, "total/state_bytes", "56"},
    {"state is no weight", "", "x: f32[2, 8]", STATE, "total/weight_bytes", "0"},
    {"state does not grow", "", "x: f32[2, 8]", STATE, "total/state_bytes_per_token", "0"},
    // 6 of the 16 scores are masked, in two products over 2 features
    {"masked MACs", "", "x: f32[1, 1, 4, 2]", "return attention(x, x, x, causal=true)",
     "total/masked_macs", "24"},

    // both weights' gradients, and b's input's: 256 + 2 * 128
    {"backward MACs", "--backward", "x: f32[2, 8]", TWO_LAYERS, "backward/total/macs", "512"},
    {"backward rows run in reverse", "--backward", "x: f32[2, 8]", TWO_LAYERS,
     "backward/ops/0/name", "b"},
    {"the total stays forward", "--backward", "x: f32[2, 8]", TWO_LAYERS, "total/macs", "384"},
    {"a whole step", "--backward", "x: f32[2, 8]", TWO_LAYERS, "step/macs", "896"},
    {"freezing saves gradients", "--backward --freeze a.*", "x: f32[2, 8]", TWO_LAYERS,
     "memory/gradients", "256"},
    {"gradients are not quantised", "--backward --weight-dtype i4", "x: f32[2, 8]", TWO_LAYERS,
     "memory/gradients", "832"},
    // only b's input: 4 * 32
    {"saved activations", "--backward --freeze a.*", "x: f32[2, 8]", TWO_LAYERS,
     "memory/saved_activations", "128"},
    {"SGD has no state", "--optimizer sgd", "x: f32[2, 8]", TWO_LAYERS, "memory/optimizer", "0"},
    {"Adam has two moments", "--optimizer adam", "x: f32[2, 8]", TWO_LAYERS, "memory/optimizer",
     "1664"},
    // a multiply and a subtract for each parameter
    {"SGD's step", "--optimizer sgd", "x: f32[2, 8]", TWO_LAYERS, "update/total/flops", "416"},
    // 8 each of subtract and square, and a mean of 8
    {"the loss", "--loss mse", "x: f32[2, 8]", TWO_LAYERS, "loss/total/flops", "24"},

    {"a convention's total", "--convention torch", "x: f32[2, 8]", TWO_LAYERS, "total/count",
     "768"},
    {"what it has no rule for", "--convention torch", "x: f32[2, 8]", TWO_LAYERS, "uncounted",
     "[{name: relu_0, op: relu}]"},
    {"its backward total", "--convention torch --backward", "x: f32[2, 8]", TWO_LAYERS,
     "backward/total/count", "1024"},
    {"Torch7's neurons", "--convention torch7", "x: f32[2, 8]", TWO_LAYERS, "ops/1/neurons", "32"},
    // the bias
    {"why conventions differ", "--convention all", "x: f32[2, 8]", TWO_LAYERS,
     "conventions/tensorflow/differences", "{linear: 32}"},
    {"all conventions, backward", "--convention all --backward", "x: f32[2, 8]", TWO_LAYERS,
     "conventions/torch/backward/count", "1024"},

    {"a formula", "--symbolic n", "x: f32[n, 8]", TWO_LAYERS, "total/macs", "192*n"},
    {"a peak that is one formula", "--symbolic n", "x: f32[n, 8]", TWO_LAYERS, "total/peak_memory",
     "128*n"},
    // 8 experts of 32 + 8 floats, less those that all 4 tokens miss, and 64 + 48n bytes of inputs
    {"the experts for a token as a symbol", "--symbolic n",
     "x: f32[4, 4], g: f32[4, n], i: i64[4, n]", "return moe(x, g, i, expert, 8)",
     "total/bytes_read", "-4*(256*(-n + 8)**4//8**4) - 4*(64*(-n + 8)**4//8**4) + 48*n + 1344"},
};

static const char *model(const char *inputs, const char *body) {
  return string_format(test_arena(),
                       "param n = 2\ndef expert(x) { return linear(x, 8) }\nnet m(%s) {\n%s\n}\n",
                       inputs, body);
}

static void figure_matches(void **state) {
  const FigureCase *row = *state;
  Outcome outcome = run_netc_ok(model(row->inputs, row->body), "%s", row->options);
  assert_string_equal(report_text(outcome.report, row->path), row->expected);
}

// At n = 2 the widening needs most, and from n = 51 on the square does.
static void a_symbolic_peak_keeps_every_contender(void **state) {
  (void)state;
  const char *source = model("x: f32[n, 1]", "y = sum(linear(x, 50), 1, keepdim=true)\n"
                                             "return y @ transpose(y, 0, 1)");
  const char *peak = report_text(run_netc_ok(source, "--symbolic n").report, "total/peak_memory");
  assert_contains(peak, "max(");
  assert_contains(peak, "204*n");
  assert_contains(peak, "4*n**2");
}

static void a_count_past_128_bits_is_an_error(void **state) {
  (void)state;

  Outcome outcome = run_netc(model("x: f32[2**43, 2**43]", "return x @ x"), "--cost");
  assert_int_equal(outcome.status, 1);
  assert_contains(outcome.messages, "model.net:");
  assert_string_equal(outcome.output, "");
}

typedef struct {
  const char *name, *options, *message;
} UsageCase;

static const UsageCase usage_cases[] = {
    {"an unknown type", "--dtype half", "not 'half'"},
    {"4 bits are for weights", "--dtype i4", "not 'i4'"},
    {"an empty group", "--weight-dtype i4:group=0", "positive integer"},
    {"a glob that matches nothing", "--weight-dtype c.*=i8", "'c.*' matches no"},
    {"the same under --list", "--list --weight-dtype c.*=i8", "'c.*' matches no"},
};

static void usage_is_refused(void **state) {
  const UsageCase *row = *state;
  Outcome outcome = run_netc(model("x: f32[2, 8]", TWO_LAYERS), "%s", row->options);
  assert_int_equal(outcome.status, 2);
  assert_contains(outcome.messages, row->message);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_symbolic_peak_keeps_every_contender),
      cmocka_unit_test(a_count_past_128_bits_is_an_error),
  };
  return run_rows(figure_matches, cases) + run_rows(usage_is_refused, usage_cases) +
         cmocka_run_group_tests(tests, NULL, NULL);
}
