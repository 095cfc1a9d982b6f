// What a plan keeps in memory is in proportion to the model. Nothing here runs.
#include "plan/target.h"
#include "tests/harness.h"

#include "driver/running/setup.h"

static const Plan *plan_of(const char *source, const char *const *arguments) {
  Session session = {.arena = test_arena(), .diags = test_diags(), .options = options_standard()};
  int count = 0;
  while (arguments[count]) {
    count++;
  }
  assert_true(options_parse(&session.options, session.arena, count, arguments, session.diags));
  options_imply(&session.options);
  session.training = session.options.backward;
  if (source) {
    list_push(session.arena, &session.options.models, test_write("model.net", source));
  }
  const Graph *model = session_model(&session);
  const Backward *backward;
  const Graph *graph = model ? session_graph_to_run(&session, model, &backward) : NULL;
  Cpu cpu;
  assert_true(cpu_named("x86-64-v3", &cpu, session.diags));
  cpu.threads = 2;
  const Plan *plan =
      graph ? plan_graph(session.arena, graph, &target_cpu, &cpu, session.diags, test_limits())
            : NULL;
  assert_string_equal(test_messages(session.diags), "");
  return plan;
}

enum { POSITIONS = 8192 };

typedef struct {
  const char *name, *source;
  const char *arguments[10];
} MaskCase;

#define NET(inputs, body) "net m(" inputs ") {\n" body "\n}"
#define HEADS(features) "q: f32[1, 4, 8192, " #features "], k: f32[1, 2, 8192, " #features "]"
#define DECODER_SIZES "-Dlayers=1", "-Dwidth=64", "-Dheads=4", "-Dhidden=8", "-Dvocab=9"
#define BY_HAND                                                                                    \
  "ahead = arange(8192) - reshape(arange(8192), [8192, 1])\n"                                      \
  "hidden = where(ahead > 0, -1e30, 0.0)\n"                                                        \
  "return softmax(q @ transpose(q, 1, 2) + hidden) @ q"

static const MaskCase mask_cases[] = {
    {"causal", NET("q: f32[1, 2, 8192, 16]", "return attention(q, q, q, causal=true)"), {0}},
    {"grouped heads", NET(HEADS(16), "return attention(q, k, k, causal=true)"), {0}},
    {"after a past",
     NET("q: f32[1, 2, 8192, 16], k: f32[1, 2, 9000, 16]",
         "return attention(q, k, k, causal='lower_right')"),
     {0}},
    {"with a mask of keys",
     NET(HEADS(16) ", m: bool[1, 1, 1, 8192]", "return attention(q, k, k, m, causal=true)"),
     {0}},
    {"written out", NET("q: f32[2, 8192, 16]", BY_HAND), {0}},
    {"gpt2", NULL, {"gpt2", "-Dseq=8192", "-Dpast=100", "-Dpositions=9000", DECODER_SIZES}},
    {"llama", NULL, {"llama3_8b", "-Dseq=8192", "-Dpast=100", "-Dkv_heads=2", DECODER_SIZES}},
    {"mixtral", NULL, {"mixtral_8x7b", "-Dseq=8192", "-Dkv_heads=1", DECODER_SIZES}},
    {"small heads", NET(HEADS(3), "return attention(q, k, k, causal=true)"), {0}},
    {"small heads, written out", NET("q: f32[2, 8192, 3]", BY_HAND), {0}},
    {"backward",
     NET(HEADS(16), "return attention(q, k, k, causal=true)"),
     {"--grad-input", "q", "--grad-input", "k"}},
};

// A mask takes a byte or a float for each pair of positions. The scores of two heads take more.
static void no_causal_mask_is_stored(void **state) {
  const MaskCase *row = *state;
  const Plan *plan = plan_of(row->source, row->arguments);
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.items[i];
    if (buffer->first_step >= 0) {
      assert_not_in_range(buffer->bytes / POSITIONS / POSITIONS, 1, 2 * sizeof(float) - 1);
    }
  }
}

// One layer, applied `n` times over.
typedef struct {
  const char *name, *source;
  const char *arguments[4];
} ReuseCase;

#define REUSED(input, weight, layer)                                                               \
  "param n = 1\n" NET("x: f32" input, "w = weight(" weight                                         \
                                      ")\nfor i in range(n) { x = tanh(" layer ") }\nreturn x")

static const ReuseCase reuse_cases[] = {
    {"a matrix", REUSED("[3, 100]", "[100, 100]", "x @ transpose(w, 0, 1)"), {0}},
    {"a matrix that learns",
     REUSED("[200, 100]", "[100, 100]", "x @ transpose(w, 0, 1)"),
     {"--optimizer", "sgd"}},
    {"a filter for Winograd",
     REUSED("[1, 64, 28, 28]", "[64, 64, 3, 3]",
            "conv2d(x, 64, 3, padding=1, bias=false, weight=w)"),
     {0}},
    {"a depthwise filter that learns",
     REUSED("[1, 16, 9, 9]", "[16, 1, 3, 3]",
            "conv2d(x, 16, 3, padding=1, groups=16, bias=false, weight=w)"),
     {"--backward"}},
};

static int count_weight_readers(const Plan *plan, const StepList *steps, Phase phase) {
  const Buffer *weight = plan->source_buffers[plan->graph->weights.items[0]->id];
  int count = 0;
  for (int s = 0; s < steps->count; s++) {
    const Step *step = &steps->items[s];
    for (int i = 0; step->group->phase == phase && i < step->argument_count; i++) {
      count += step->arguments[i].buffer == weight;
    }
  }
  return count;
}

static int count_packings(const ReuseCase *row, const char *uses) {
  const Plan *plan =
      plan_of(row->source, (const char *[]){uses, row->arguments[0], row->arguments[1], NULL});
  return count_weight_readers(plan, &plan->prepare, PHASE_FORWARD) +
         count_weight_readers(plan, &plan->steps, PHASE_FORWARD);
}

static void a_weight_is_packed_once(void **state) {
  const ReuseCase *row = *state;
  assert_in_range(count_packings(row, "-Dn=1"), 1, 2); // The last panel may be narrower.
  assert_int_equal(count_packings(row, "-Dn=9"), count_packings(row, "-Dn=1"));
}

typedef struct {
  const char *name, *layer;
  const char *arguments[4];
  int gates, directions;
} RecurrentCase;

static const RecurrentCase recurrent_cases[] = {
    {"gru", "gru(x, 256)", {0}, 3, 1},
    {"both ways", "lstm(x, 256, bidirectional=true)", {0}, 4, 2},
    {"backward", "gru(x, 256)", {"--backward"}, 3, 1},
    {"a training step", "rnn(x, 256)", {"--optimizer", "adam"}, 1, 1},
};

static const Plan *recurrent_plan(const RecurrentCase *row, const char *steps) {
  const char *source = string_format(
      test_arena(), "param n = 1\n" NET("x: f32[1, n, 256]", "return %s"), row->layer);
  return plan_of(source, (const char *[]){steps, row->arguments[0], row->arguments[1], NULL});
}

static int steps_in_loops(const Plan *plan) {
  int count = 0;
  for (int s = 0; s < plan->steps.count; s++) {
    count += plan->steps.items[s].loop != NULL;
  }
  return count;
}

static void a_recurrent_layer_is_a_loop(void **state) {
  const RecurrentCase *row = *state;
  const Plan *plan = recurrent_plan(row, "-Dn=1000");
  assert_in_range(plan->steps.count, 1, 50);
  assert_int_equal(steps_in_loops(plan), steps_in_loops(recurrent_plan(row, "-Dn=100")));
  int64_t packed = 0, matrix = (int64_t)sizeof(float) * row->gates * 256 * 256;
  for (int i = 0; i < plan->buffers.count; i++) {
    packed += plan->buffers.items[i]->kind == BUFFER_PREPARED ? plan->buffers.items[i]->bytes : 0;
  }
  assert_in_range(packed, 0, matrix * 2 * row->directions * 9 / 8); // With padded panels.
}

int main(void) {
  return run_rows(no_causal_mask_is_stored, mask_cases) +
         run_rows(a_weight_is_packed_once, reuse_cases) +
         run_rows(a_recurrent_layer_is_a_loop, recurrent_cases);
}
