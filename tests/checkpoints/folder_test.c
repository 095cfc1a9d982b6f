// data/llama/ was saved by transformers, in bf16: see make.py there.
#include "tests/harness.h"

#include "formats/tensor_file.h"
#include "tests/checkpoints/outputs.h"

#include <stdlib.h>
#include <unistd.h>

// Two tables of 8 * 16; q and o of 16 * 17, k and v of 8 * 17; an MLP of 3 * 4 * 16; three norms.
enum { PARAMS = 2 * 128 + 2 * 272 + 2 * 136 + 192 + 3 * 16 };

static const char *in(const char *folder, const char *name) {
  return string_format(test_arena(), "%s/%s", folder, name);
}

static void copy_into(const char *folder, const char *name) {
  Bytes bytes = data_file(name);
  test_write_bytes(in(folder, strrchr(in("", name), '/') + 1), bytes.data, bytes.size);
}

static TensorList saved_tensors(void) {
  TensorList tensors = {0};
  assert_true(checkpoint_read(test_arena(), DATA "llama", &tensors, test_diags(), test_limits()));
  return tensors;
}

static void save(const char *folder, const char *name, TensorList tensors) {
  copy_into(folder, "llama/config.json");
  assert_true(safetensors_write(test_arena(), test_path(in(folder, name)), &tensors, test_diags()));
}

static void change_config(const char *folder, const char *old, const char *new) {
  const char *text = test_read(DATA "llama/config.json"), *found = strstr(text, old);
  assert_non_null(found);
  test_write(in(folder, "config.json"), string_format(test_arena(), "%.*s%s%s", (int)(found - text),
                                                      text, new, found + strlen(old)));
}

static void check_bytes(const char *arguments, int expected) {
  assert_string_equal(total_of(arguments, "weight_bytes"), wide_text(test_arena(), expected));
}

static void a_folder_runs_with_its_weights(void **state) {
  (void)state;
  check_bytes(DATA "llama", 2 * PARAMS);
  check_bytes(DATA "llama/ --dtype f32", 4 * PARAMS);
  check_logits(DATA "llama", "llama");
  check_logits(DATA "llama/config.json --weights " DATA "llama", "llama");
}

static void headers_overrule_the_configuration(void **state) {
  (void)state;
  TensorList tensors = saved_tensors();
  assert_string_equal(tensors.items[0].name, "lm_head.weight");
  tensors.items[0].tensor = tensor_convert(test_arena(), tensors.items[0].tensor, DTYPE_F32);
  save("mixed", "model.safetensors", tensors);
  check_bytes(test_path("mixed"), 2 * PARAMS + 2 * 128);

  tensors.items[0].tensor = tensor_convert(test_arena(), tensors.items[0].tensor, DTYPE_F8);
  save("mixed", "model.safetensors", tensors);
  check_bytes(test_path("mixed"), 2 * PARAMS - 128);
  check_refused(string_format(test_arena(), "--run %s", test_path("mixed")),
                "f8, but cannot decode it");
}

static void shards_count_unless_the_index_is_stale(void **state) {
  (void)state;
  TensorList tensors = saved_tensors();
  save("lost", "model-00001-of-00002.safetensors", tensors);
  check_refused(test_path("lost"), "model.safetensors.index.json: error: cannot read it");

  save("shards", "a.safetensors", (TensorList){tensors.items, 1, 1});
  test_write("shards/model.safetensors.index.json",
             "{\"weight_map\": {\"lm_head.weight\": \"a.safetensors\", \"model.norm.weight\": "
             "\"b.safetensors\"}}");
  check_refused(test_path("shards"), "b.safetensors: error: tensor 'model.norm.weight'");

  save("shards", "b.safetensors", (TensorList){tensors.items + 1, tensors.count - 1, 0});
  check_bytes(test_path("shards"), 2 * PARAMS);
  check_logits(test_path("shards"), "llama");

  Tensor head = tensors.items[0].tensor;
  tensors.items[0].tensor.type.shape = SHAPE(size_of(4), size_of(16));
  save("shards", "a.safetensors", (TensorList){tensors.items, 1, 1});
  check_refused(test_path("shards"), "shards/a.safetensors has bf16[4, 16], but the model needs");

  tensors.items[0].tensor = head;
  save("shards", "model.safetensors", tensors);
  check_logits(test_path("shards"), "llama");
  check_logits(
      string_format(test_arena(), DATA "llama/config.json --weights %s", test_path("shards")),
      "llama");
}

static void an_unused_tensor_may_have_any_type(void **state) {
  (void)state;
  TensorList tensors = saved_tensors();
  list_push(test_arena(), &tensors,
            (NamedTensor){.name = "extra",
                          .tensor = {type_of(DTYPE_F64, SHAPE(size_of(1))), "12345678"}});
  save("extra", "model.safetensors", tensors);
  Bytes bytes;
  assert_true(file_map(test_arena(), test_diags(), test_path("extra/model.safetensors"), &bytes));
  char *copy = COPY_ARRAY(test_arena(), char, bytes.data, bytes.size);
  *(char *)memmem(copy, bytes.size, "F64", 3) = 'C';
  test_write_bytes("extra/model.safetensors", copy, bytes.size);
  check_bytes(test_path("extra"), 2 * PARAMS);
  check_logits(test_path("extra"), "llama");
}

static void tied_tensors_should_be_equal(void **state) {
  (void)state;
  const char *warning = "tensor 'lm_head.weight': it is no copy of model.embed_tokens.weight";
  assert_contains(run_netc_ok(NULL, "--run " DATA "llama -D tied=yes -D seq=2").messages, warning);
  assert_lacks(run_netc_ok(NULL, "--run " DATA "llama -D tied=no -D seq=2").messages, warning);
  TensorList tensors = saved_tensors();
  save("tied", "model.safetensors", tensors);
  change_config("tied", "embeddings\": false", "embeddings\": true");
  check_bytes(test_path("tied/config.json"), 2 * (PARAMS - 128));
  check_bytes(test_path("tied"), 2 * PARAMS);
  check_logits(test_path("tied"), "llama");

  assert_string_equal(tensors.items[1].name, "model.embed_tokens.weight");
  tensors.items[0].tensor = tensors.items[1].tensor;
  save("tied", "model.safetensors", tensors);
  change_config("tied", "embeddings\": false", "embeddings\": true");
  check_bytes(test_path("tied"), 2 * (PARAMS - 128));
  assert_string_equal(run_netc_ok(NULL, "--run %s -D seq=2", test_path("tied")).messages, "");
}

static void experts_may_be_stacked_either_way(void **state) {
  (void)state;
  check_logits(DATA "stacked", "stacked");
  TensorList tensors = {0};
  assert_true(checkpoint_read(test_arena(), DATA "stacked", &tensors, test_diags(), test_limits()));
  int turned = 0;
  for (NamedTensor *named = tensors.items; named < tensors.items + tensors.count; named++) {
    if (string_ends_with(named->name, "experts.down_proj")) {
      const float *values = tensor_convert(test_arena(), named->tensor, DTYPE_F32).data;
      float *transposed = NEW_ARRAY(test_arena(), float, 3 * 16 * 4);
      for (int i = 0; i < 3 * 16 * 4; i++) {
        transposed[i / 64 * 64 + i % 4 * 16 + i / 4 % 16] = values[i];
      }
      Shape shape = shape_copy(test_arena(), SHAPE(size_of(3), size_of(4), size_of(16)));
      named->tensor = (Tensor){type_of(DTYPE_F32, shape), transposed};
      turned++;
    }
  }
  assert_int_equal(turned, 1);
  save("turned", "model.safetensors", tensors);
  copy_into("turned", "stacked/config.json");
  check_logits(test_path("turned"), "stacked");
}

static void activations_follow_the_configuration(void **state) {
  (void)state;
  save("wide", "model.safetensors", saved_tensors());
  change_config("wide", "bfloat16", "float32");
  check_bytes(test_path("wide"), 2 * PARAMS);
  // Keys and values of 8 features.
  assert_string_equal(total_of(test_path("wide"), "state_bytes_per_token"), "64");
  assert_string_equal(total_of(DATA "llama", "state_bytes_per_token"), "32");
}

static void a_device_works_in_the_stored_type(void **state) {
  (void)state;
  static const char *const types[][2] = {{"h100", "bf16"}, {"t4", "f16"}, {"i9-9900k", "f32"}};
  for (int i = 0; i < COUNT_OF(types); i++) {
    Outcome outcome = run_netc_ok(NULL, DATA "llama --device %s", types[i][0]);
    assert_string_equal(report_text(outcome.report, "prediction/dtype"), types[i][1]);
    assert_int_equal(strstr(outcome.messages, "no peak rate for bf16") != NULL, i > 0);
  }
}

static void every_file_is_an_input(void **state) {
  (void)state;
  setenv("HF_HUB_CACHE", test_path("hub"), 1);
  static const char *const files[] = {
      "refs/main", "snapshots/1/config.json", "snapshots/1/hf_quant_config.json",
      "snapshots/1/model.safetensors.index.json", "snapshots/1/a.safetensors"};
  const char *root = "hub/models--a--b";
  test_write(in(root, files[0]), "1\n");
  save(in(root, "snapshots/1"), "a.safetensors", saved_tensors());
  test_write(in(root, files[2]), "{\"quant_algo\": \"FP8\"}");
  test_write(in(root, files[3]), "{\"weight_map\": {\"lm_head.weight\": \"a.safetensors\"}}");
  run_netc_ok(NULL, "a/b -o %s -MD", test_path("cost.yaml"));
  for (int i = 0; i < COUNT_OF(files); i++) {
    const char *path = test_path(in(root, files[i]));
    assert_contains(test_read(test_path("cost.d")), path);
    Outcome outcome = run_netc(NULL, "--time a/b --trace %s", path);
    assert_contains(outcome.messages, "would overwrite this file");
    assert_int_equal(outcome.status, 2);
  }
  copy_into("own", "llama.gguf");
  const char *gguf = test_path("own/llama.gguf");
  assert_contains(
      run_netc(NULL, "--train " DATA "llama --weights %s --save %s", gguf, gguf).messages,
      "would overwrite this file");
}

static void weights_that_are_not_read_are_guarded(void **state) {
  (void)state;
  save("guarded", "a.safetensors", saved_tensors());
  test_write("guarded/model.safetensors.index.json",
             "{\"weight_map\": {\"lm_head.weight\": \"a.safetensors\"}}");
  copy_into("split", "split-00001-of-00003.gguf");
  copy_into("split", "split-00003-of-00003.gguf");
  static const char *const pairs[][2] = {
      {"guarded", "guarded/a.safetensors"},
      {"split/split-00001-of-00003.gguf", "split/split-00003-of-00003.gguf"}};
  for (int i = 0; i < COUNT_OF(pairs); i++) {
    Outcome outcome =
        run_netc(NULL, "--emit ir " DATA "llama/config.json --weights %s -o %s -MF %s",
                 test_path(pairs[i][0]), test_path("o.ir"), test_path(pairs[i][1]));
    assert_contains(outcome.messages, "would overwrite this file");
    assert_int_equal(outcome.status, 2);
  }
}

static void a_lost_or_empty_checkpoint_is_an_error(void **state) {
  (void)state;
  save("empty", "model.safetensors", (TensorList){0});
  check_refused(test_path("empty"), "lm_head.weight: missing");
  copy_into("linked", "llama/config.json");
  assert_int_equal(symlink("no-such-blob", test_path("linked/model.safetensors")), 0);
  check_refused(test_path("linked"), "model.safetensors: error: cannot read it");
}

// MLX packs eight elements in a word, and has an offset beside each scale.
static void offsets_count_like_scales(void **state) {
  (void)state;
  TensorList tensors = saved_tensors();
  Tensor head = tensors.items[0].tensor;
  tensors.items[0].tensor.type = type_of(DTYPE_U32, SHAPE(size_of(8), size_of(2)));
  head.type.shape = SHAPE(size_of(8), size_of(1));
  list_push(test_arena(), &tensors, (NamedTensor){.name = "lm_head.scales", .tensor = head});
  list_push(test_arena(), &tensors, (NamedTensor){.name = "lm_head.biases", .tensor = head});
  save("offsets", "model.safetensors", tensors);
  check_bytes(test_path("offsets"), 2 * (PARAMS - 128) + 64 + 16 + 16);
}

static void shape_sets_the_batch_and_the_sequence(void **state) {
  (void)state;
  const Tree *report = run_netc_ok(NULL, DATA "llama --shape input_ids=2x3").report;
  assert_string_equal(report_text(report, "outputs/0/shape"), "[2, 3, 8]");
  check_refused(DATA "llama --shape input_ids=2x3 -D seq=4", "also sets 'seq'");
}

static void a_folder_may_hold_less(void **state) {
  (void)state;
  test_write("other/notes.txt", "");
  check_refused(test_path("other"), "holds no config.json and no GGUF file");
  copy_into("other", "llama/config.json");
  assert_contains(run_netc_ok(NULL, "%s", test_path("other")).messages, "config.json alone");
  check_refused(string_format(test_arena(), "--run " DATA "llama --weights %s", test_path("other")),
                "holds no model.safetensors");
  copy_into("other", "mixtral.gguf");
  test_write("other/mmproj-F16.gguf", "");
  check_logits(test_path("other"), "mixtral");
  copy_into("other", "gpt2.gguf");
  check_refused(test_path("other"), "2 GGUF models, so name one");
}

static void a_name_is_found_in_the_cache(void **state) {
  (void)state;
  unsetenv("HF_HUB_CACHE");
  unsetenv("HUGGINGFACE_HUB_CACHE");
  setenv("HF_HOME", test_path("home"), 1);
  check_refused("owner/tiny-0.1B", "hf download owner/tiny-0.1B");
  check_refused("--run " DATA "llama --weights owner/tiny-0.1B", "hf download owner/tiny-0.1B");
  check_refused("owner/tiny.net", "No such file");

  test_write("home/hub/models--owner--tiny-0.1B/refs/main", "0a1b");
  copy_into("home/hub/models--owner--tiny-0.1B/snapshots/0a1b", "llama/config.json");
  copy_into("home/hub/models--owner--tiny-0.1B/snapshots/0a1b", "llama/model.safetensors");
  check_bytes("owner/tiny-0.1B", 2 * PARAMS);
  check_logits("owner/tiny-0.1B", "llama");
  check_logits(DATA "llama/config.json --weights owner/tiny-0.1B", "llama");

  setenv("HF_HUB_CACHE", test_path("elsewhere"), 1);
  check_refused("owner/tiny-0.1B", "elsewhere");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_folder_runs_with_its_weights),
      cmocka_unit_test(headers_overrule_the_configuration),
      cmocka_unit_test(shards_count_unless_the_index_is_stale),
      cmocka_unit_test(an_unused_tensor_may_have_any_type),
      cmocka_unit_test(tied_tensors_should_be_equal),
      cmocka_unit_test(experts_may_be_stacked_either_way),
      cmocka_unit_test(activations_follow_the_configuration),
      cmocka_unit_test(a_device_works_in_the_stored_type),
      cmocka_unit_test(every_file_is_an_input),
      cmocka_unit_test(weights_that_are_not_read_are_guarded),
      cmocka_unit_test(a_lost_or_empty_checkpoint_is_an_error),
      cmocka_unit_test(offsets_count_like_scales),
      cmocka_unit_test(shape_sets_the_batch_and_the_sequence),
      cmocka_unit_test(a_folder_may_hold_less),
      cmocka_unit_test(a_name_is_found_in_the_cache),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
