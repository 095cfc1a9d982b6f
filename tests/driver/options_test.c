#include "tests/harness.h"

#include "support/file.h"

#define MLP "param width = 4\nnet m(x: f32[2, 3]) { return linear(x, width) }"

typedef struct {
  const char *arguments;
  int status;
  const char *message;
} Case;

static const Case refusals[] = {
    {"", 2, "--cost takes MODEL"},
    {"--cots resnet18", 2, "did you mean --cost?"},
    {"--frobnicate resnet18", 2, "--help lists"},
    {"resnet18 vgg16", 2, "2 models were given"},
    {"--time --validate resnet18", 2, "both modes"},
    {"resnet18 --depth", 2, "--depth needs N"},
    {"resnet18 --depth 0", 2, "at least 1, not '0'"},
    {"resnet18 --threads 99999", 2, "1024 at most"},
    {"resnet18 --explain=yes", 2, "takes no value"},
    {"resnet18 --format xml", 2, "one of table, yaml"},
    {"resnet18 -D batch", 2, "NAME=VALUE"},
    {"resnet18 --symbolic a,,b", 2, "names between commas"},
    {"resnet18 --limit rnak=3", 2, "one of source_bytes"},
    {"resnet18 --limit rank=99", 2, "20 at most"},
    {"--train resnet18 --lr nan", 2, "above 0"},
    {"--emit resnet18", 2, "one of ir, plan"},
    {"--run resnet18 --budget macs=1", 2, "--budget has no effect on --run"},
    {"resnet18 -MD", 2, "needs -o FILE"},
    {"--run resnet18 -o y.npy", 2, "--output writes a model's outputs"},
    {"--train resnet18 -o w.safetensors", 2, "-o writes no tensors"},
    {"resnet51", 1, "did you mean resnet50?"},
    {"nothing_like_it", 1, "--list shows"},
    {"absent.net", 1, "absent.net: error: cannot read it"},
    {"-- --absent.net", 1, "--absent.net: error"},
    {"tests/runtime/data/bf16.safetensors", 1, "holds tensors, not a model"},
    {"resnet18 --limit ops=10", 1, "--limit ops=N"},
    {"resnet18 -o /dev/full", 1, "No space left"},
    {"resnet18 -o absent/report.yaml", 1, "cannot write it"},
    {"--emit plan resnet18 --cpu z80", 1, "unknown CPU 'z80'"},
    {"--run resnet18 -D batch=100000000", 1, "too large to run"},
};

static void command_is_refused(void **state) {
  const Case *row = *state;
  Outcome outcome = run_netc(NULL, "%s", row->arguments);
  assert_contains(outcome.messages, row->message);
  assert_int_equal(outcome.status, row->status);
  assert_string_equal(outcome.output, "");
}

static void values_may_be_joined_to_their_options(void **state) {
  (void)state;
  Outcome outcome = run_netc_ok(MLP, "-Dwidth=9 -D width=5 --format=json");
  assert_string_equal(report_text(outcome.report, "total/macs"), "30");
  assert_int_equal(outcome.output[0], '{');
}

static void the_extension_picks_the_format(void **state) {
  (void)state;
  assert_string_equal(run_netc_ok(MLP, "-o '%s'", test_path("a b.YAML")).output, "");
  assert_contains(test_read(test_path("a b.YAML")), "schema: 1\n");
  run_netc_ok(MLP, "--format json -o '%s'", test_path("a b.YAML"));
  assert_contains(test_read(test_path("a b.YAML")), "\"schema\": 1");
  assert_int_equal(run_netc("net", "-o '%s'", test_path("a b.YAML")).status, 1);
  assert_contains(test_read(test_path("a b.YAML")), "\"schema\": 1");
}

static void a_depfile_lists_each_file_once(void **state) {
  (void)state;
  test_write("my $blocks.net", "width = 3");
  run_netc_ok("import 'my $blocks.net'\nparam n = 1\nnet m(x: f32[n]) { return linear(x, width) }",
              "-MD --sweep n=1,2 -o %s", test_path("cost.csv"));
  const char *blocks = test_path("my\\ $$blocks.net");
  assert_string_equal(test_read(test_path("cost.d")),
                      string_format(test_arena(), "%s: \\\n  %s \\\n  %s\n\n%s:\n",
                                    test_path("cost.csv"), test_path("model.net"), blocks, blocks));
}

static void help_wins_over_other_modes(void **state) {
  (void)state;
  assert_contains(run_netc_ok(MLP, "--time -h --validate").output, "  --max-increase KEY=AMOUNT");
  assert_string_equal(run_netc_ok(NULL, "--version").output, "netc " NETC_VERSION "\n");
}

static void the_ir_shows_types_attributes_and_names(void **state) {
  (void)state;
  Outcome outcome = run_netc_ok(
      "net m(x: f32[1, 2, 8]) { return conv1d(x * 2, 3, 2, padding='same') as c |> gelu() }",
      "--emit ir --optimizer sgd");
  assert_contains(outcome.output, "%0: f32[1, 2, 8] = input()  # x\n  %1: f32[] = literal(2)\n");
  assert_contains(outcome.output, "before=[0]");
  assert_contains(outcome.output, "# update");
  assert_contains(outcome.output, "  assign %");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(values_may_be_joined_to_their_options),
                                     cmocka_unit_test(the_extension_picks_the_format),
                                     cmocka_unit_test(a_depfile_lists_each_file_once),
                                     cmocka_unit_test(help_wins_over_other_modes),
                                     cmocka_unit_test(the_ir_shows_types_attributes_and_names)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(command_is_refused, refusals);
}
