// Each rule of docs/conventions.md on a small model, with the figure worked out from the rule.
#include "passes/analysis/conventions/convention.h"
#include "tests/layers/models.h"

static const char inputs[] = "v: f32[4], m: f32[3, 4], t: f32[2, 3, 4], x: f32[2, 4, 6, 9], "
                             "y: f32[1, 2, 2, 3, 4], labels: i64[3]";

// Sizes: |m| = 12, |t| = 24, |x| = 432, |y| = 48.
typedef struct {
  const char *body;
  const char *convention;
  int count;
  // "?" if some row is uncounted, then a part of a note, if there must be one.
  const char *remarks;
} Case;

static const Case forward[] = {
    {"linear(t, 5)", "fvcore", 24 * 5, ""},
    {"conv2d(x, 6, 3, groups=2)", "fvcore", 2 * 108 * 4 * 7, ""},
    {"conv_transpose1d(t, 5, 2, 3)", "fvcore", 2 * 30 * 4, ""},
    {"m @ transpose(t, 1, 2)", "fvcore", 12 * 3, "misses the repeats"},
    {"addmm(v, m, weight([4, 4]))", "fvcore", 12 * 4, ""},
    {"m @ v", "fvcore", 0, "?"},
    {"einsum('n c t, n c p -> n t p', t, t)", "fvcore", 2 * 3 * 4 * 4, ""},
    {"einsum('ij,kj->ik', m, m)", "fvcore", (2 * 36 + 1) / 2, ""},
    // 2 · 12 · 432 + 1 = 10369 prints as 1.037e+04.
    {"einsum('abcd,ef->', x, m)", "fvcore", 5185, "rounded to four digits"},
    // m · v, then by m: 2 · 12 each.
    {"einsum('ik,ij,j->k', m, m, v)", "fvcore", (48 + 1) / 2, ""},
    // Every pair gives 81 elements, more than any operand, so all three join at once.
    {"s = weight([3, 3, 3]); return einsum('abx,acy,bcz->xyz', s, s, s)", "fvcore",
     (3 * 729 + 1) / 2, "rounded"},
    {"einsum('a,a,a,a,a,a,a,a,a->', v, v, v, v, v, v, v, v, v)", "fvcore", 0, "?"},
    {"batch_norm(x) |> batch_norm(affine=false)", "fvcore", 3 * 432, ""},
    {"layer_norm(x) |> instance_norm()", "fvcore", 9 * 432, ""},
    {"adaptive_avg_pool2d(x, 4)", "fvcore", 432, ""},
    {"interpolate(x, 2), interpolate(x, 2, mode='bilinear')", "fvcore", 5 * 32, ""},
    {"interpolate(t, 2)", "fvcore", 0, "?"},
    {"multi_head_attention(t, 2)", "fvcore", 4 * 24 * 4, "?misses these two products"},
    {"attention(x, x, x)", "fvcore", 0, "?"},
    {"relu(x) > 0, flatten(x), x[0] // 2, arange(3) + 1", "fvcore", 0, ""},
    {"embedding(labels, 5, 2)", "fvcore", 0, "?"},

    {"linear(t, 5)", "torch", 2 * 120, ""},
    {"m @ v", "torch", 0, "?"},
    {"einsum('abj,kj->k', t, m)", "torch", 2 * 3 * 4, ""},
    {"einsum('ij,ij->ij', m, m)", "torch", 0, ""},
    {"attention(x, x, x[..., :2], causal=true)", "torch", 2 * 288 * (9 + 2), ""},
    {"gru(t, 5)", "torch", 3 * 2 * 2 * 15 * (4 + 5), ""},

    {"-m + 1, m < v, rsqrt(m)", "tensorflow", 5 * 12, ""},
    {"clamp(m, 0), clamp(m, 0, 1), add_n([m, m, m])", "tensorflow", 5 * 12, ""},
    {"softmax(m), l2_loss(m), mse_loss(m, m)", "tensorflow", 11 * 12 - 1, ""},
    {"sum(m, 0), mean(m)", "tensorflow", 8 + 12, ""},
    {"cross_entropy(m, labels)", "tensorflow", 3, "only the mean"},
    {"exp(m)", "tensorflow", 0, "?"},
    {"linear(t, 5)", "tensorflow", 240 + 30, ""},
    // The output is [2, 5, 11].
    {"conv_transpose1d(t, 5, 2, 3)", "tensorflow", 2 * 110 * 30 / 15 + 110,
     "divided by the strides"},
    {"conv_transpose3d(y, 3, 1)", "tensorflow", 72, "?"},
    {"dilation2d(x, 3, 3), max_pool2d(x, 3), avg_pool2d(x, 3)", "tensorflow", 4 * 432, ""},
    {"max_pool2d(x, 3, return_indices=true)[0]", "tensorflow", 0, "?"},
    {"adaptive_max_pool2d(x, 3), adaptive_avg_pool3d(y, 1)", "tensorflow", 432 + 48, ""},
    {"adaptive_avg_pool2d(x, 2), adaptive_avg_pool3d(y, [1, 1, 2])", "tensorflow", 0, "?"},
    {"batch_norm(x)", "tensorflow", 2 * 432 + 6 * 4, ""},
    {"layer_norm(m)", "tensorflow", 9 * 12 + 3 * 3, ""},
    {"layer_norm(m, bias=false)", "tensorflow", 8 * 12 + 4 * 3, ""},
    {"layer_norm(t, 2, affine=false)", "tensorflow", 6 * 24 + 5 * 2, ""},
    {"group_norm(x, 2)", "tensorflow", 6 * 432 + 3 * 4 + 3 * 8, ""},
    {"instance_norm(x)", "tensorflow", 6 * 432 + 5 * 8, ""},
    {"rms_norm(m)", "tensorflow", 4 * 12 + 3 * 3, ""},
    {"attention(x, x, x, causal=true)", "tensorflow", 288 * (2 * 18 + 7), ""},

    {"linear(m, 5)", "torch7", 3 * (2 * 20 + 5), ""},
    {"linear(t, 5, bias=false)", "torch7-macs", 20, "one of the 6 rows"},
    {"conv2d(x, 2, 3, 3)", "torch7", 24 * (2 * 36 + 1), ""},
    {"conv2d(x, 2, 3, 3, groups=2, bias=false)", "torch7-macs", 24 * (36 + 1),
     "ignores the groups; the script counts a bias"},
    {"conv2d(x, 1, 3, dilation=2)", "torch7", 2 * 4 * 7 * 73, "[4, 7] instead of [2, 5]"},
    {"conv_transpose2d(x, 3, 3, padding=[0, 1])", "torch7", 2 * 432 * 36 + 2 * 3 * 6 * 9,
     "output channels; the script pads both axes like the width"},
    {"conv_transpose2d(x, 4, 1, groups=2)", "torch7", 0, "?"},
    {"avg_pool2d(x, 2, ceil_mode=true)", "torch7", 8 * 3 * 4 * 4, "ignores ceil_mode"},
    {"max_pool2d(x, 2, dilation=2)", "torch7", 0, "?"},
    {"softmax(m), relu(m), 2 * m, m / 2, batch_norm(m)", "torch7", 6 * 12, ""},
    {"log_softmax(t)", "torch7", 3 * 2, "first axis"},
    {"m + v, add_n([m, m, m])", "torch7", 5 * 12, "one addition too many"},
    {"m + 1, m * m, 2 / m", "torch7", 0, "?"},
};

// Only weights need a gradient here. `w` is like m, `u` like t and `z` like x.
static const Case backward[] = {
    {"linear(w, 5)", "torch", 2 * 120, ""},
    {"addmm(v, m, weight([4, 4]))", "torch", 96, ""},
    {"w @ v", "torch", 0, "?"},
    {"u @ transpose(m, 0, 1)", "torch", 144, ""},
    {"conv2d(z, 2, 3, 3, groups=2)", "torch", 3 * 2 * 24 * 18, "2 times"},
    {"einsum('ik,ij,j->k', m, w, v)", "torch", 24 + 24, ""},
    {"attention(x, z, x[..., :2])", "torch", 2 * 288 * (9 + 2), ""},
    {"attention(x, x, z)", "torch", 2 * 288 * 9, ""},
    // A = 2·2·5·4 and B = 2·2·5·5, for 3 steps.
    {"rnn(t, 5)", "torch", 3 * 80 + 5 * 100, ""},
    {"rnn(u, 5)", "torch", 6 * 80 + 5 * 100, ""},
    {"linear(m, 5)", "fvcore", 0, "?"},
    {"relu(w)", "fvcore", 0, ""},

    {"t + w", "tensorflow", 12, ""},
    {"m - w", "tensorflow", 12, ""},
    {"w * w", "tensorflow", 2 * 12 + 12, ""},
    {"w / m", "tensorflow", 12, ""},
    {"t / w", "tensorflow", 24 + 3 * 24 + 12, ""},
    {"w |> exp() |> log() |> rsqrt() |> softmax() |> mean()", "tensorflow",
     (1 + 2 + 4 + 4 + 1) * 12 - 3, ""},
    {"h = sum(w, 0); return h, flatten(h, 0)", "tensorflow", 4, ""},
    {"relu(w)", "tensorflow", 0, "?"},
    {"linear(w, 5)", "tensorflow", 2 * 120 + 10, ""},
    {"addmm(weight([4]), m, weight([4, 4]))", "tensorflow", 96 + 8, ""},
    {"m @ weight([4, 5])", "tensorflow", 120, ""},
    {"t @ weight([4, 5])", "tensorflow", 240 * 4 / 3 + 20, "transposes"},
    {"conv1d(u, 5, 2)", "tensorflow", 2 * 2 * 24 * 30 / 3 + 25, "divided by the strides"},
    {"conv1d(u, 3, 2, groups=3)", "tensorflow", 15, "?"},
    {"conv_transpose1d(u, 5, 2, 2)", "tensorflow", 2 * 2 * 240 + 75, ""},
    {"bias_add(x) |> max_pool2d(3)", "tensorflow", 428 + 10 * 48, ""},
    {"avg_pool2d(z, 3)", "tensorflow", 2 * 432, ""},
    {"adaptive_max_pool2d(z, 3) |> adaptive_avg_pool2d([1, 3]) |> adaptive_avg_pool2d(1)",
     "tensorflow", 432 + 72 + 2 * 72 + 24, ""},
};

static void check_tallies(const Case *row, const Graph *model, const Tally *tallies) {
  Wide count = 0;
  bool uncounted = false;
  Text notes = text_new(test_arena());
  for (int i = 0; i < model->nodes.count; i++) {
    count += tallies[i].count.value;
    uncounted |= tallies[i].uncounted;
    text_add(&notes, tallies[i].note ? tallies[i].note : "");
  }
  assert_int_equal(count, row->count);
  assert_int_equal(uncounted, row->remarks[0] == '?');
  const char *note = row->remarks + uncounted;
  assert_contains(notes.bytes, note);
  if (!*note) {
    assert_string_equal(notes.bytes, "");
  }
}

static void forward_count_matches(void **state) {
  const Case *row = *state;
  const Graph *model = test_graph(model_of(inputs, row->body), false);
  Calc calc = {.arena = test_arena()};
  check_tallies(row, model, convention_forward(convention_find(row->convention), &calc, model));
}

static const Backward *differentiate(const Graph *model, Optimizer optimizer) {
  const Backward *step = backward_build(
      test_arena(), model, &(BackwardRequest){.optimizer = optimizer}, test_diags(), test_limits());
  assert_non_null(step);
  return step;
}

static void backward_count_matches(void **state) {
  const Case *row = *state;
  const char *body = string_format(
      test_arena(), "w, u, z = weight(m.shape), weight(t.shape), weight(x.shape); %s%s",
      strstr(row->body, "return ") ? "" : "return ", row->body);
  const Graph *model = test_graph(model_of(inputs, body), true);
  Calc calc = {.arena = test_arena()};
  check_tallies(row, model,
                convention_backward(convention_find(row->convention), &calc, model,
                                    differentiate(model, OPTIMIZER_NONE)));
}

static const Case on_batch_statistics[] = {
    {"batch_norm(x)", "fvcore", 5 * 432, ""},
    {"batch_norm(x, affine=false)", "tensorflow", 6 * 432 + 5 * 4, ""},
};

static void training_count_matches(void **state) {
  const Case *row = *state;
  const Graph *model = test_graph(model_of(inputs, row->body), true);
  Calc calc = {.arena = test_arena()};
  check_tallies(row, model, convention_forward(convention_find(row->convention), &calc, model));
}

static const Case sgd_steps[] = {
    {"linear(m, 5)", "tensorflow", 2 * 25, ""},
    {"linear(m, 5)", "torch7", 0, "?"},
};

static void update_count_matches(void **state) {
  const Case *row = *state;
  const Graph *model = test_graph(model_of(inputs, row->body), true);
  Calc calc = {.arena = test_arena()};
  check_tallies(row, model,
                convention_update(convention_find(row->convention), &calc, model,
                                  differentiate(model, OPTIMIZER_SGD)));
}

int main(void) {
  return run_rows(forward_count_matches, forward) + run_rows(backward_count_matches, backward) +
         run_rows(training_count_matches, on_batch_statistics) +
         run_rows(update_count_matches, sgd_steps);
}
