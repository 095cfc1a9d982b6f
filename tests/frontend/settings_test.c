// `--shape`, and the words for true and false that `-D` takes.
#include "tests/harness.h"

typedef struct {
  const char *name, *source, *arguments;
  const char *path, *expected; // A place in the report, or with a null path, a part of the error.
} Case;

#define SIZED "param n = 1\nparam w = 4\nnet m(x: f32[n, w], y: f32[n, 2 * w]) { return x, y }"
#define BIASED(fallback)                                                                           \
  "param b = " fallback "\nnet m(x: f32[2]) { return linear(x, 3, bias=true if b else false) }"

static const Case cases[] = {
    // 8 times torchvision's 4,089,184,256
    {"the zoo", NULL, "resnet50 --shape image=8x3x224x224", "total/macs", "32713474048"},
    {"two settings", NULL, "gpt2 -D layers=1 --shape input_ids=2x7", "outputs/0/shape",
     "[2, 7, 50257]"},
    {"a configuration's own size gives way", NULL, "@vit.json --shape pixel_values=2x1x64x64",
     "inputs/0/shape", "[2, 1, 64, 64]"},
    {"other inputs follow", SIZED, "--shape x=5x3", "inputs/1/shape", "[5, 6]"},
    {"the last one counts", SIZED, "--shape x=9x9 --shape x=5,3", "inputs/0/shape", "[5, 3]"},
    {"a formula that agrees", SIZED, "--shape y=2x6 -D w=3", "inputs/0/shape", "[2, 3]"},
    {"a symbol stays one", SIZED, "--shape x=5x3 --symbolic n", "inputs/0/shape", "[n, 3]"},
    {"an import's param", "import 'sizes.net'\nnet m(x: f32[n]) { return x }", "--shape x=6",
     "settings/n", "6"},
    {"a constant that hides a param",
     "import 'sizes.net'\nn = 6\nnet m(x: f32[n]) { return linear(x, twice) }", "--shape x=6",
     "outputs/0/shape", "[2]"},
    {"an import's constant that does",
     "import 'hiding.net'\nnet m(x: f32[n]) { return linear(x, twice) }", "--shape x=6", NULL,
     "both a constant and a param"},
    {"a formula that does not agree", SIZED, "--shape y=2x6", NULL,
     ":3:31: error: this dimension of 'y' is 8, but --shape asks for 6"},
    {"a fixed axis", NULL, "resnet18 --shape image=1x1x224x224", NULL,
     "is 3, but --shape asks for 1"},
    {"one param for two axes", NULL, "resnet18 --shape image=1x3x224x256", NULL,
     "'size' to be both 224 and 256"},
    {"against -D", SIZED, "--shape x=5x3 -D n=2", NULL, "also sets 'n'"},
    {"against a sweep", SIZED, "--shape x=5x3 --sweep n=5,6", NULL, "this is at n=6"},
    {"another rank", SIZED, "--shape x=5", NULL, "has 2 axes, but --shape gives 1"},
    {"another input", SIZED, "--shape z=5", NULL, "it has x, y"},
    {"no shape", SIZED, "--shape x=5xfive", NULL, "is not of the form"},

    // GPT-2 has 124,439,808 parameters, and an untied head adds 50257 × 768.
    {"no", NULL, "gpt2 -D tied=no", "total/params", "163037184"},
    {"Off", BIASED("true"), "-D b=Off", "settings/b", "false"},
    {"FALSE", BIASED("true"), "-D b=FALSE", "settings/b", "false"},
    {"YES", BIASED("false"), "-D b=YES", "settings/b", "true"},
    {"0", BIASED("true"), "-D b=0", "total/params", "6"},
    {"in a sweep", BIASED("true"), "--sweep b=on,off", "sweep/1/total/params", "6"},
    {"in a list", BIASED("[true, false]"), "-D b=[no,On]", "settings/b", "[false, true]"},
    {"any other word", BIASED("true"), "-D b=maybe", NULL,
     ":1:7: error: 'b' is true or false, so -D cannot set it to 'maybe'"},
    {"no word", BIASED("true"), "-D b=", NULL, "cannot set it to ''"},
    {"a default that compares", BIASED("1 + 2 > 2 and not false"), "-D b=nope", NULL,
     "is true or false"},
    {"a default that is another param", "param a = true\n" BIASED("a"), "-D b=nope", NULL,
     "is true or false"},
    {"a default of none", BIASED("none"), "-D b=no", "total/params", "6"},
    {"a default of 1", BIASED("1"), "-D b=OFF", "total/params", "6"},
    {"a string stays one", BIASED("'same'"), "-D b=off", "settings/b", "off"},
    {"the model's own word is true", BIASED("'no'"), "", "total/params", "9"},
};

static void settings_are_honoured_or_refused(void **state) {
  const Case *row = *state;
  const char *arguments = *row->arguments == '@' ? test_path(row->arguments + 1) : row->arguments;
  if (row->path) {
    Outcome outcome = run_netc_ok(row->source, "%s", arguments);
    assert_string_equal(report_text(outcome.report, row->path), row->expected);
  } else {
    Outcome outcome = run_netc(row->source, "%s", arguments);
    assert_contains(outcome.messages, row->expected);
    assert_int_equal(outcome.status, 1);
  }
}

static void a_budget_sees_the_shape(void **state) {
  (void)state;
  assert_int_equal(run_netc(NULL, "resnet50 --shape image=8x3x224x224 --budget macs=5G").status, 3);
}

static void a_list_for_one_bool_is_warned_of(void **state) {
  (void)state;
  assert_contains(run_netc_ok(BIASED("true"), "-D b=no,no").messages, "but -D gives it a list");
  assert_string_equal(run_netc_ok(BIASED("[true]"), "-D b=no,no").messages, "");
}

int main(void) {
  test_write("vit.json", "{\"model_type\": \"vit\", \"image_size\": 32, \"num_channels\": 3}");
  test_write("sizes.net", "param n = 1\ntwice = 2 * n");
  test_write("hiding.net", "import 'sizes.net'\nn = 6");
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_budget_sees_the_shape),
                                     cmocka_unit_test(a_list_for_one_bool_is_warned_of)};
  return cmocka_run_group_tests(tests, NULL, NULL) +
         run_rows(settings_are_honoured_or_refused, cases);
}
