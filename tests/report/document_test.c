// Reading YAML and JSON, and reading back what the writers wrote.
#include "formats/document.h"
#include "report/formats/format.h"
#include "tests/harness.h"

#include <math.h>
#include <string.h>

static const Tree *read_text(const char *text, Diags *diags) {
  Source *source = NEW(test_arena(), Source);
  *source = (Source){"in.yaml", text, strlen(text)};
  return document_read(test_arena(), diags, source);
}

typedef struct {
  const char *name, *text;
  TreeKind kind;
  const char *value;
} ScalarCase;

static const ScalarCase scalars[] = {
    {"past 64 bits", "a: 73786976294838206464", TREE_INTEGER, "73786976294838206464"},
    {"negative", "a: -5", TREE_INTEGER, "-5"},
    {"real", "a: 1e3", TREE_REAL, "1000.0"},
    {"infinity", "a: -.inf", TREE_REAL, "-inf"},
    {"not a number", "a: .nan", TREE_REAL, "nan"},
    {"bool", "a: True", TREE_BOOL, "true"},
    {"nothing", "a:", TREE_NULL, "null"},
    {"quoted digits", "a: '12'", TREE_STRING, "12"},
    {"with a unit", "a: 4.2G", TREE_STRING, "4.2G"},
    {"almost a number", "a: 1.2.3", TREE_STRING, "1.2.3"},
    {"compact JSON", "{\"a\":[1,{\"b\":null}]}", TREE_LIST, "[1, {b: null}]"},
    {"a surrogate pair", "{\"a\": \"\\ud83d\\ude00 \\\\ud83d\"}", TREE_STRING, "😀 \\ud83d"},
    {"a surrogate pair in edited JSON", "{\"a\": \"\\ud83d\\ude00\", } # b", TREE_STRING, "😀"},
    {"JSON past 64 bits", "{\"a\": 73786976294838206465}", TREE_INTEGER, "73786976294838206465"},
    {"JSON that YAML 1.1 refuses", "\t{\"a\"\n: \"\x7f \u2028 \"}", TREE_STRING, "\x7f \u2028 "},
    {"YAML that starts like JSON", "{\"a\": 4.2G}", TREE_STRING, "4.2G"},
};

static void scalar_is_typed(void **state) {
  const ScalarCase *row = *state;
  const Tree *value = report_at(read_text(row->text, test_diags()), "a");
  assert_int_equal(value->kind, row->kind);
  assert_string_equal(tree_text(test_arena(), value), row->value);
}

typedef struct {
  const char *name, *text, *message;
} FaultCase;

static const FaultCase faults[] = {
    {"unclosed", "a: [1, 2\nb: 3", "in.yaml:2:2: error: this is not YAML"},
    {"repeated key", "é: 1\nb: 2\nb: 3", "in.yaml:3:1: error: the key 'b' is given twice"},
    {"repeated key among many", "{a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z,A,z}",
     "'z' is given twice"},
    {"alias", "a: &x 1\nb: *x", "in.yaml:2:4: error: netc does not follow"},
    {"a list as a key", "[a]: 1", "a key must be a name"},
    {"two documents", "a: 1\n---\nb: 2", "second document"},
    {"control character", "a: \x01", "in.yaml:1:4: error"},
    {"too deep", "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[",
     "nested more than 64"},
};

static void fault_is_placed(void **state) {
  const FaultCase *row = *state;
  Diags *diags = test_diags();
  assert_null(read_text(row->text, diags));
  assert_contains(test_messages(diags), row->message);
}

typedef struct {
  const char *name, *string;
  const char *yaml; // Null if any spelling will do.
} StringCase;

// YAML 1.1, which most libraries follow, has more reserved words than the reader here.
static const StringCase strings[] = {
    {"plain", "layer1.0.conv", "layer1.0.conv"},
    {"no", "no", "\"no\""},
    {"Off", "Off", "\"Off\""},
    {"y", "y", "\"y\""},
    {"null", "null", "\"null\""},
    {"exponent", "1e3", "\"1e3\""},
    {"decimal", "0.10", "\"0.10\""},
    {"sexagesimal", "1:30", "\"1:30\""},
    {"date", "2020-01-01", "\"2020-01-01\""},
    {"merge", "<<", "\"<<\""},
    {"empty", "", "\"\""},
    {"syntax", "a: [b, \"c\"] \\ #d", NULL},
    {"controls", "a\nb\t\x1b\x7f", NULL},
    {"Unicode line ends", "é\xc2\x85\xe2\x80\xa8\xef\xbf\xbf😀", NULL},
};

static const char *written(const Tree *tree, ReportFormat format) {
  Text text = text_new(test_arena());
  report_write(tree, &(Style){.format = format}, &text);
  return text.bytes;
}

static void string_survives(void **state) {
  const StringCase *row = *state;
  Tree *tree = tree_new(test_arena());
  tree_add_string(tree, row->string, row->string);
  for (ReportFormat format = FORMAT_YAML; format <= FORMAT_JSON; format++) {
    const Tree *back = read_text(written(tree, format), test_diags());
    assert_non_null(tree_get(back, row->string));
    assert_int_equal(back->first->kind, TREE_STRING);
    assert_string_equal(back->first->string, row->string);
  }
  if (row->yaml) {
    assert_contains(written(tree, FORMAT_YAML), string_format(test_arena(), ": %s\n", row->yaml));
  }
}

static void numbers_and_layout(void **state) {
  (void)state;
  Tree *tree = tree_new(test_arena());
  Tree *row = tree_add_map(tree_add_list(tree, "rows"), NULL);
  tree_add_integer(row, "large", -WIDE_MAX);
  tree_add_real(row, "small", 1e-5);
  tree_add_real(row, "infinite", INFINITY);
  tree_add_string(row, "stray", "a\xff");
  tree_add_list(tree, "none");
  assert_string_equal(written(tree, FORMAT_YAML),
                      "rows:\n"
                      "- {large: -170141183460469231731687303715884105727, small: 1.0e-05, "
                      "infinite: .inf, stray: \"a\\\\xff\"}\n"
                      "none: []\n");
  assert_string_equal(
      written(tree, FORMAT_JSON),
      "{\n  \"rows\": [\n"
      "    {\"large\": -170141183460469231731687303715884105727, \"small\": 1.0e-05, "
      "\"infinite\": null, \"stray\": \"a\\\\xff\"}\n"
      "  ],\n  \"none\": []\n}\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_and_layout)};
  return run_rows(scalar_is_typed, scalars) + run_rows(fault_is_placed, faults) +
         run_rows(string_survives, strings) + cmocka_run_group_tests(tests, NULL, NULL);
}
