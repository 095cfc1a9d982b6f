// No output may overwrite an input or another output. Each case runs in a folder of its own, and
// afterwards every file there must be as it was.
#include "tests/harness.h"

#include "tests/onnx/model_text.h"

#include <dirent.h>
#include <fcntl.h>
#include <netc.h>
#include <stdio.h>
#include <unistd.h>

static const char MODEL[] = "import 'part.net'\n"
                            "net m(x: f32[2, 3]) { y = linear(x, width) as fc\n return y, z=-y }";

static void enter_new_folder(void) {
  static int count;
  const char *folder = string_format(test_arena(), "%d/", count++);
  const char *model = test_write(string_format(test_arena(), "%sm.net", folder), MODEL);
  assert_int_equal(chdir(path_folder(test_arena(), model)), 0);
  static const char *const texts[][2] = {
      {"part.net", "width = 3"},
      {"budget.yaml", "macs: 1G"},
      {"chip.yaml", "peak: {f32: 1 TFLOP/s}\nbandwidth: 1 GB/s\nmemory: 1 GiB"},
      {"mine.h", "int mine;"},
      {"ext.bin", "twelve bytes"},
      {"parts/model.safetensors.index.json",
       "{\"weight_map\": {\"fc.weight\": \"a.safetensors\", \"fc.bias\": \"a.safetensors\"}}"}};
  for (int i = 0; i < COUNT_OF(texts); i++) {
    test_write(string_format(test_arena(), "%s%s", folder, texts[i][0]), texts[i][1]);
  }
  onnx_file_from_text(string_format(test_arena(), "%se.onnx", folder),
                      "input x f32[3]  external w f32[3] \"ext.bin\" 0  y = Add(x, w)  output y");
  run_netc_ok(NULL, "m.net -o old.yaml");
  run_netc_ok(NULL, "--run m.net --output x.npy --output y.npy");
  run_netc_ok(NULL, "--train m.net --steps 1 --save w.safetensors");
  assert_int_equal(link("w.safetensors", "parts/a.safetensors"), 0);
  assert_int_equal(link("m.net", "hard"), 0);
  assert_int_equal(symlink("m.net", "soft"), 0);
  assert_int_equal(symlink("new.json", "dangling"), 0);
  assert_int_equal(symlink(".", "here"), 0);
}

// A file that is replaced gets another inode.
static const char *listing(const char *folder) {
  Text text = text_new(test_arena());
  DIR *entries = opendir(folder);
  assert_non_null(entries);
  for (const struct dirent *entry; (entry = readdir(entries));) {
    struct stat status;
    assert_int_equal(fstatat(dirfd(entries), entry->d_name, &status, AT_SYMLINK_NOFOLLOW), 0);
    text_printf(&text, "%s %ld %ld\n", entry->d_name, (long)status.st_ino, (long)status.st_size);
  }
  closedir(entries);
  return text.bytes;
}

typedef struct {
  const char *arguments, *message;
} Refusal;

#define DATA "--train m.net --data x=x.npy --labels y.npy "

static const Refusal refusals[] = {
    {"m.net -o m.net", "m.net: error: -o would overwrite this file, which is read\n"},
    {"--check m.net -o ./m.net", "which is read as 'm.net'"},
    {"m.net -o soft", "soft: error: -o would"},
    {"m.net -o hard", "hard: error: -o would"},
    {"soft -o here/m.net", "which is read as 'soft'"},
    {"m.net -o part.net", "part.net: error"},
    {"m.net --sweep width=1 -o m.net", "-o would overwrite"},
    {"m.net -o r.yaml -MF m.net", "the depfile would overwrite"},
    {"m.net -o r.d -MD", "which is written for -o"},
    {"m.net --budget budget.yaml -o budget.yaml", "budget.yaml: error"},
    {"m.net --device chip.yaml -o chip.yaml", "chip.yaml: error"},
    {"--diff old.yaml m.net -o old.yaml", "old.yaml: error"},
    {"e.onnx -o ext.bin", "read for the model's external data"},
    {"--run e.onnx --output ext.bin", "read for the model's external data"},
    {"--emit onnx e.onnx -o e.onnx", "e.onnx: error"},
    {"--run m.net --output a.npy --output here/a.npy", "written for --output as 'a.npy'"},
    {"--run m.net --output a.npy --output part.net", "--output would overwrite"},
    {"--run m.net --weights w.safetensors --output w.safetensors", "read for --weights"},
    {"--time m.net --trace m.net", "--trace would overwrite"},
    {"--time m.net --trace new.json -o dangling", "written for -o as 'dangling'"},
    {"--time m.net --input x=x.npy --trace x.npy", "read for --input"},
    {DATA "--save x.npy", "read for --data"},
    {DATA "--timing-json y.npy", "read for --labels"},
    {"--train m.net --save t.json --timing-json t.json", "written for --save"},
    {"--train m.net --weights parts --save parts/a.safetensors", "--save would overwrite"},
    {"--train m.net --weights parts --save parts/model.safetensors.index.json", "for --weights"},
    {"--emit obj m.net -o mine.o", "mine.h: error: the object's header would overwrite this file"},
    {"--emit obj m.net -o a.o -MF a.h", "written for the depfile"},
};

static void nothing_is_written(void **state) {
  const Refusal *row = *state;
  enter_new_folder();
  const char *before = listing("."), *parts_before = listing("parts");
  Outcome outcome = run_netc(NULL, "%s", row->arguments);
  assert_contains(outcome.messages, row->message);
  assert_int_equal(outcome.status, 2);
  assert_string_equal(listing("."), before);
  assert_string_equal(listing("parts"), parts_before);
}

static void a_file_may_be_replaced_by_its_successor(void **state) {
  (void)state;
  enter_new_folder();
  assert_int_equal(rename("w.safetensors", "model.safetensors"), 0);
  static const char *const commands[] = {
      "--train m.net --steps 1 --weights model.safetensors --save model.safetensors",
      "--train m.net --steps 1 --weights . --save here/model.safetensors",
      "--run m.net --input x=x.npy --output x.npy",
      "--emit obj m.net -o a.o",
      "--emit obj m.net -o a.o",
      "m.net -o old.yaml"};
  for (int i = 0; i < COUNT_OF(commands); i++) {
    const char *before = listing(".");
    run_netc_ok(NULL, "%s", commands[i]);
    assert_string_not_equal(listing("."), before);
  }
  run_netc_ok(NULL, "--run m.net --output /dev/null --output /dev/null -o /dev/null");
}

static void the_library_spares_the_model_too(void **state) {
  (void)state;
  enter_new_folder();
  Netc *netc = netc_new();
  assert_int_equal(netc_set_option(netc, "--weights", "w.safetensors"), NETC_OK);
  assert_int_equal(netc_load(netc, "m.net"), NETC_OK);
  assert_int_equal(netc_set_option(netc, "--timing-json", "part.net"), NETC_OK);
  assert_int_equal(netc_train(netc), NETC_BAD_USAGE);
  assert_int_equal(netc_set_option(netc, "--timing-json", "t.json"), NETC_OK);
  assert_int_equal(netc_train(netc), NETC_OK);
  assert_int_equal(netc_save_weights(netc, "soft"), NETC_BAD_USAGE);
  assert_int_equal(netc_save_weights(netc, "w.safetensors"), NETC_OK);
  assert_string_equal(test_read("m.net"), MODEL);
  assert_string_equal(test_read("part.net"), "width = 3");
  netc_free(netc);
}

static void a_file_of_random_weights_is_announced(void **state) {
  (void)state;
  enter_new_folder();
  static const char *const kinds[] = {"obj", "onnx"};
  for (int i = 0; i < COUNT_OF(kinds); i++) {
    assert_contains(run_netc_ok(NULL, "--emit %s m.net -o out", kinds[i]).messages,
                    "warning: the weights that are written are random: fc.weight, fc.bias");
    assert_string_equal(run_netc_ok(NULL, "--emit %s e.onnx -o out", kinds[i]).messages, "");
    assert_string_equal(
        run_netc_ok(NULL, "--emit %s m.net --weights parts -o out", kinds[i]).messages, "");
  }
}

static void a_depfile_lists_every_kind_of_file(void **state) {
  (void)state;
  enter_new_folder();
  run_netc_ok(NULL, DATA "--weights parts -o r.yaml -MD");
  static const char *const read[] = {"r.yaml: \\\n  m.net \\\n",
                                     "  part.net",
                                     "  x.npy",
                                     "  y.npy",
                                     "  parts/model.safetensors.index.json",
                                     "  parts/a.safetensors"};
  for (int i = 0; i < COUNT_OF(read); i++) {
    assert_contains(test_read("r.d"), read[i]);
  }
  run_netc_ok(NULL, "--emit obj e.onnx -o e.o -MD");
  assert_string_equal(test_read("e.d"), "e.o: \\\n  e.onnx \\\n  ext.bin\n\next.bin:\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_file_may_be_replaced_by_its_successor),
                                     cmocka_unit_test(the_library_spares_the_model_too),
                                     cmocka_unit_test(a_file_of_random_weights_is_announced),
                                     cmocka_unit_test(a_depfile_lists_every_kind_of_file)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(nothing_is_written, refusals);
}
