#include "tests/harness.h"

#include "formats/tensor_file.h"
#include "passes/transform/rewrite.h"
#include "runtime/values/weights.h"

#include <math.h>

typedef struct {
  const char *name, *body;
  const char *tensors[4]; // Each is [2], and holds its position from 1.
  const char *loaded;     // The first element of each weight; null for an error.
  const char *message;
} MatchCase;

#define NORM "return layer_norm(x) as \"body.norm\""

static const MatchCase matches[] = {
    {"by name", NORM, {"body.norm.bias", "body.norm.weight"}, "2 1 ", ""},
    {"a prefix in the file",
     NORM,
     {"module.body.norm.weight", "module.body.norm.bias"},
     "1 2 ",
     "prefix 'module.'"},
    {"a prefix in the model", NORM, {"norm.weight", "norm.bias"}, "1 2 ", "prefix 'body.'"},
    {"TensorFlow's names",
     NORM,
     {"bert.body.norm.gamma", "bert.body.norm.beta"},
     "1 2 ",
     "prefix 'bert.'"},
    {"a name of its own beats an alias",
     "return x * weight([2]) as \"a.gamma\"",
     {"a.weight", "a.gamma"},
     "2 ",
     "1 unused tensor: a.weight"},
    {"odd names", "return x * weight([2]) as 'a\"b'", {"a\"b"}, "1 ", ""},
    {"all faults at once",
     "return linear(x, 2) as fc",
     {"fc.weight"},
     NULL,
     "fc.weight: the file has f32[2], but the model needs f32[2, 2]\n  fc.bias: missing"},
};

static void checkpoint_is_matched(void **state) {
  const MatchCase *row = *state;
  Arena *arena = test_arena();
  Type pair = type_of(DTYPE_F32, SHAPE(size_of(2)));
  TensorList tensors = {0};
  for (int i = 0; row->tensors[i]; i++) {
    float *data = NEW_ARRAY(arena, float, 2);
    data[0] = (float)i + 1;
    list_push(arena, &tensors, (NamedTensor){.name = row->tensors[i], .tensor = {pair, data}});
  }
  const char *path = test_path("w.safetensors");
  Diags *diags = test_diags();
  assert_true(safetensors_write(arena, path, &tensors, diags));

  Graph *model = test_graph(string_format(arena, "net m(x: f32[2]) { %s }", row->body), false);
  Weights *weights = weights_open(arena, model, path, 0, diags, test_limits());
  assert_contains(test_messages(diags), row->message);
  assert_int_equal(diags->all.count > 0, *row->message != 0);
  assert_int_equal(weights != NULL, row->loaded != NULL);
  Text loaded = text_new(arena);
  for (int i = 0; weights && i < model->weights.count; i++) {
    float values[2];
    assert_true(weights_fill(weights, model->weights.items[i], DTYPE_F32, values, diags));
    text_printf(&loaded, "%g ", values[0]);
  }
  assert_string_equal(loaded.bytes, row->loaded ? row->loaded : "");
}

static double variance_of_first_weight(const char *body, bool training) {
  Arena *arena = test_arena();
  Graph *model =
      test_graph(string_format(arena, "net m(x: f32[1, 100, 100]) { return %s }", body), training);
  int64_t count = shape_element_count(model->weights.items[0]->type.shape);
  float *values = NEW_ARRAY(arena, float, count);
  Weights *weights = weights_open(arena, model, NULL, 7, test_diags(), test_limits());
  assert_true(weights_fill(weights, model->weights.items[0], DTYPE_F32, values, test_diags()));
  double sum = 0;
  for (int64_t i = 0; i < count; i++) {
    sum += values[i] * values[i];
  }
  return sum / (double)count;
}

// With a fan-in of 100: PyTorch's 1 / 300, LeCun's 1 / 100 and He's 2 / 100.
static void random_weights_have_the_published_variances(void **state) {
  (void)state;
  assert_true(fabs(variance_of_first_weight("linear(x, 999)", true) * 300 - 1) < 0.02);
  assert_true(fabs(variance_of_first_weight("linear(x, 999)", false) * 100 - 1) < 0.02);
  assert_true(fabs(variance_of_first_weight("conv1d(x, 999, 1)", false) * 50 - 1) < 0.02);
  assert_true(fabs(variance_of_first_weight("embedding(cast(x, 'i64'), 999, 99)", false) - 1) <
              0.02);
}

static void random_indices_fill_their_range(void **state) {
  (void)state;
  Graph *model = test_graph(
      "net m(ids: i64[20, 25]) { return embedding(flatten(ids) * 4 + 1, 23, 3) }", false);
  int64_t ids[500];
  input_fill_random(graph_decompose(test_arena(), model, NULL, NULL, test_diags(), test_limits()),
                    0, 0, model->inputs.items[0]->type.dtype, ids);
  unsigned seen = 0;
  for (int i = 0; i < COUNT_OF(ids); i++) {
    seen |= 1U << ids[i];
  }
  assert_int_equal(seen, 0x3f); // 5 · 4 + 1 is the last that is under 23.
}

static void inputs_convert_only_without_loss(void **state) {
  (void)state;
  const Value *input = test_graph("net m(x: u8[2]) { return x }", false)->inputs.items[0];
  Type pair = type_of(DTYPE_F64, SHAPE(size_of(2)));
  uint8_t bytes[2];
  Diags *diags = test_diags();
  assert_true(
      input_fill(input, (Tensor){pair, (double[]){0, 255}}, "x.npy", DTYPE_U8, bytes, diags));
  assert_int_equal(bytes[1], 255);
  assert_false(
      input_fill(input, (Tensor){pair, (double[]){0, 0.5}}, "x.npy", DTYPE_U8, bytes, diags));
  assert_false(
      input_fill(input, (Tensor){{.dtype = DTYPE_U8}, bytes}, "x.npy", DTYPE_U8, bytes, diags));
  assert_contains(test_messages(diags), "cannot hold element 1, 0.5");
  assert_contains(test_messages(diags), "input 'x' is u8[2], but this file holds u8[]");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_weights_have_the_published_variances),
                                     cmocka_unit_test(random_indices_fill_their_range),
                                     cmocka_unit_test(inputs_convert_only_without_loss)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(checkpoint_is_matched, matches);
}
