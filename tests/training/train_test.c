// `--train` from files to saved weights, its timings, and what it refuses.
#include "tests/harness.h"

#include "formats/tensor_file.h"
#include "runtime/training/dataset.h"

#include <math.h>
#include <string.h>

static void write_array(const char *name, DType dtype, Shape shape, const void *data) {
  Tensor tensor = {type_of(dtype, shape), data};
  assert_true(npy_write(test_arena(), test_path(name), tensor, test_diags()));
}

static void write_files(void) {
  Shape four = SHAPE(size_of(4));
  Shape samples = SHAPE(size_of(4), size_of(2));
  write_array("x.npy", DTYPE_F64, samples, (double[]){0, 1, 2, -1, -1, 3, 1, 1});
  write_array("nan.npy", DTYPE_F32, samples, (float[]){0, 1, 2, -1, NAN, 3, 1, 1});
  write_array("y.npy", DTYPE_U8, four, (uint8_t[]){0, 1, 1, 1});
  write_array("high.npy", DTYPE_I32, four, (int32_t[]){0, 1, 2, 1});
  write_array("real.npy", DTYPE_F32, four, (float[]){0, 0.5F, 1, 1});
  write_array("three.npy", DTYPE_U8, SHAPE(size_of(3)), (uint8_t[]){0, 1, 0});
  write_array("five.npy", DTYPE_U8, SHAPE(size_of(5)), (uint8_t[]){0, 1, 0, 0, 0});
  write_array("map.npy", DTYPE_U8, samples, (uint8_t[]){0, 1, 2, 0, 1, 2, 0, 1});
}

// Each '@' stands for the scratch folder.
static const char *in_folder(const char *options) {
  Text text = text_new(test_arena());
  for (const char *c = options; *c; c++) {
    if (*c == '@') {
      text_add(&text, test_path(""));
    } else {
      text_add_char(&text, *c);
    }
  }
  return text.bytes;
}

static double number_at(Outcome outcome, const char *path) {
  const Tree *figure = report_at(outcome.report, path);
  return figure->kind == TREE_REAL ? figure->real : (double)figure->integer;
}

static double saved_element(const char *name, int64_t element) {
  TensorList tensors = {0};
  assert_true(checkpoint_read(test_arena(), test_path("out.safetensors"), &tensors, test_diags(),
                              test_limits()));
  for (int i = 0; i < tensors.count; i++) {
    Tensor tensor = tensors.items[i].tensor;
    if (string_equal(tensors.items[i].name, name)) {
      return element_as_real(tensor.type.dtype, tensor.data, element);
    }
  }
  return NAN;
}

static void assert_near(double value, double expected) {
  if (!(fabs(value - expected) < 1e-4)) {
    fail_msg("%.7g is not %.7g", value, expected);
  }
}

static const char normed[] = "net m(x: f32[4, 2]) {\n"
                             "  return batch_norm(x) as bn * weight([2], init='ones') as gain\n"
                             "}";

#define DATA "--data x=@x.npy --labels @y.npy "

typedef struct {
  const char *optimizer;
  double last_loss, gain;
} OptimizerCase;

// Five steps of torch.optim at a rate of 0.1.
static const OptimizerCase optimizers[] = {
    {"sgd", 0.973084, 0.816219},
    {"momentum", 0.786606, 0.531186},
    {"adam", 0.706357, 0.527978},
    {"adamw", 0.705132, 0.524348},
};

static void follows_pytorch(void **state) {
  const OptimizerCase *row = *state;
  Outcome outcome = run_netc_ok(normed, "--train --steps 5 --lr 0.1 --optimizer %s %s",
                                row->optimizer, in_folder(DATA "--save @out.safetensors"));
  assert_near(number_at(outcome, "training/first_loss"), 1.190544);
  assert_near(number_at(outcome, "training/last_loss"), row->last_loss);
  assert_near(saved_element("gain", 0), row->gain);
  assert_near(saved_element("bn.running_mean", 1), 0.4095);
  assert_near(saved_element("bn.running_var", 1), 1.6825);
}

typedef struct {
  const char *name, *source, *options, *loss;
  int steps, epochs;
} RunCase;

static const char classifier[] = "net m(x: f32[2, 2]) { return linear(x, 2) }";
static const char regressor[] = "net m(x: f32[2, 2]) { return linear(x, 1) }";
static const char with_table[] = "net m(x: f32[2, 2], t: f32[4]) { return linear(x, 4) + t }";
static const char own_loss[] = "net m(x: f32[2, 2], y: i64[2]) {\n"
                               "  return cross_entropy(linear(x, 2), y)\n"
                               "}";

static const RunCase runs[] = {
    {"one epoch by default", classifier, DATA, "cross_entropy", 2, 1},
    {"steps end first", classifier, DATA "--epochs 9 --steps 5", "cross_entropy", 5, 3},
    {"epochs end first", classifier, DATA "--epochs 3 --steps 50", "cross_entropy", 6, 3},
    {"one number a sample", regressor, "--data x=@x.npy --labels @real.npy", "mse", 2, 1},
    {"the model's own loss", own_loss, "--data x=@x.npy --data y=@y.npy", "model", 2, 1},
    {"classes on axis 1", "net m(x: f32[2, 1, 2]) { return conv1d(x, 3, 1) }",
     "--data x=@x.npy --labels @map.npy", "cross_entropy", 2, 1},
    {"a fixed input", with_table, DATA "--input t=@real.npy", "cross_entropy", 2, 1},
    {"random tokens", "net m(ids: i64[2, 3]) { return embedding(ids, 5, 4) }", "", "cross_entropy",
     20, 5},
};

static void runs_as_asked(void **state) {
  const RunCase *row = *state;
  Outcome outcome = run_netc_ok(row->source, "--train %s", in_folder(row->options));
  assert_string_equal(report_text(outcome.report, "training/loss"), row->loss);
  assert_int_equal(number_at(outcome, "training/steps"), row->steps);
  assert_int_equal(number_at(outcome, "training/hooks/onUpdate/count"), row->steps);
  assert_int_equal(number_at(outcome, "training/hooks/beforeonEndEpoch/count"), row->epochs);
  assert_contains(outcome.output, "beforeonBackward");
}

typedef struct {
  const char *message, *source, *options;
} ErrorCase;

static const ErrorCase errors[] = {
    {"sample 2 holds 2, but the model has 2 classes", classifier,
     "--data x=@x.npy --labels @high.npy"},
    {"sample 1 holds 0.5, but 'labels' is of type i64", classifier,
     "--data x=@x.npy --labels @real.npy"},
    {"needs samples of [2], but this file holds u8[4]", classifier,
     "--data x=@y.npy --labels @y.npy"},
    {"holds 5 samples, but", classifier, "--data x=@x.npy --labels @five.npy"},
    {"3 samples do not fill a batch of 4", normed, "--data x=@x.npy --labels @three.npy"},
    {"add --labels", classifier, "--data x=@x.npy"},
    {"input 'x' has no data", classifier, "--labels @y.npy"},
    {"'image'", classifier, "--data image=@x.npy --labels @y.npy"},
    {"taken as its own loss", own_loss, DATA},
    {"'t' takes 4 samples at a time, but 'x' takes 2", with_table, DATA "--data t=@y.npy"},
    {"no batch axis", "net m(x: f32[2, 2], t: f32[]) { return linear(x, 4) + t }",
     DATA "--data t=@y.npy"},
    {"nothing to train", classifier, "--freeze *"},
    {"cannot write", classifier, "--save @missing/out.safetensors"},
    {"the loss became NaN at step 1 of 1", normed, "--data x=@nan.npy --labels @y.npy"},
    {"try a lower --lr", regressor, "--lr 1e9"},
    {"this happened at step", own_loss, "--data x=@x.npy --data y=@high.npy"},
};

static void is_refused(void **state) {
  const ErrorCase *row = *state;
  Outcome outcome = run_netc(row->source, "--train %s", in_folder(row->options));
  assert_int_equal(outcome.status, 1);
  assert_contains(outcome.messages, row->message);
}

static void a_failed_run_keeps_the_old_weights(void **state) {
  (void)state;
  const char *path = test_write("old.safetensors", "old");
  assert_int_equal(run_netc(regressor, "--train --lr 1e9 --save %s", path).status, 1);
  assert_string_equal(test_read(path), "old");
}

static void timings_add_up_to_the_wall_time(void **state) {
  (void)state;
  Outcome outcome = run_netc_ok(classifier, "--train %s", in_folder("--timing-json @times.json"));
  const Tree *hooks = report_at(outcome.report, "training/hooks");
  double total = 0;
  for (const Tree *entry = tree_first(hooks); entry; entry = entry->next) {
    total += tree_get_number(entry, "elapsed");
  }
  assert_int_equal(hooks->count, 20);
  assert_true(fabs(total - number_at(outcome, "training/seconds")) < 1e-9);
  assert_contains(test_read(test_path("times.json")), "\"beforeonForward\": {\"count\": 20, ");
}

// With a rate of almost 0, each step's loss is the mean of its own mask, scaled by 1 / (1 − p).
static void dropout_draws_a_new_mask_each_step(void **state) {
  (void)state;
  Outcome outcome = run_netc_ok("net m(x: f32[]) {\n"
                                "  return mean(dropout(weight([40000], init='ones'), 0.25))\n"
                                "}",
                                "--train --steps 2 --lr 1e-30");
  double first = number_at(outcome, "training/first_loss");
  double last = number_at(outcome, "training/last_loss");
  assert_true(fabs(first - 1) < 0.015 && fabs(last - 1) < 0.015); // 5 standard deviations
  assert_true(fabs(first - last) > 1e-5);
}

static void each_epoch_has_its_own_order_of_all_samples(void **state) {
  (void)state;
  enum { SAMPLES = 50 };
  Dataset dataset = {.arena = test_arena(), .sample_count = SAMPLES};
  Random random = random_stream(0, "test");
  int64_t first[SAMPLES];
  dataset_shuffle(&dataset, &random);
  memcpy(first, dataset.order, sizeof first);
  dataset_shuffle(&dataset, &random);
  uint64_t seen = 0;
  for (int i = 0; i < SAMPLES; i++) {
    seen |= (uint64_t)1 << dataset.order[i];
  }
  assert_int_equal(seen, ((uint64_t)1 << SAMPLES) - 1);
  assert_memory_not_equal(first, dataset.order, sizeof first);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_failed_run_keeps_the_old_weights),
      cmocka_unit_test(timings_add_up_to_the_wall_time),
      cmocka_unit_test(dropout_draws_a_new_mask_each_step),
      cmocka_unit_test(each_epoch_has_its_own_order_of_all_samples),
  };
  write_files();
  return run_rows(follows_pytorch, optimizers) + run_rows(runs_as_asked, runs) +
         run_rows(is_refused, errors) + cmocka_run_group_tests(tests, NULL, NULL);
}
