// The strict reader of JSON. tests/report/document_test.c has YAML, and the writers.
#include "formats/document.h"
#include "formats/json.h"
#include "tests/harness.h"

#include <string.h>

static const Source *source_of(const char *text) {
  Source *source = NEW(test_arena(), Source);
  *source = (Source){"in.json", text, strlen(text)};
  return source;
}

typedef struct {
  const char *name, *text, *message;
} FaultCase;

static const FaultCase faults[] = {
    {"empty", "", "1:1: error: this is not valid JSON: premature EOF"},
    {"cut short", "{\"a\": [1,", "1:9: error: this is not valid JSON: premature EOF"},
    {"a trailing comma", "{\"层\": 1,\n}", "2:1: error: this is not valid JSON"},
    {"a bare word", "[1, x]", "1:5: error: this is not valid JSON"},
    {"a comment", "[1] # one", "1:5: error: this is not valid JSON"},
    {"a second value", "{} {}", "1:4: error: this is not valid JSON: trailing garbage"},
    {"an open string after it", "{} \"ab", "1:4: error: this is not valid JSON: trailing garbage"},
    {"a NUL", "[\"a\\u0000b\"]", "1:2: error: this is not valid JSON: the string holds a NUL"},
    {"the first half of a surrogate pair", "[\"\\ud83dab\"]", "is not Unicode"},
    {"the second half", "[\"\\ude00\"]", "is not Unicode"},
    {"an overlong sequence", "[\"\xc0\xaf\"]", "is not Unicode"},
    {"an infinite number", "[0, 1e999]", "1:5: error: this is not valid JSON: the number is too"},
    {"a repeated key", "{\"a\": 1, \"a\": 2}", "1:10: error: the key 'a' is given twice"},
    {"too deep", "[[[[]]]]", "1:4: error: this is nested more than 3 deep"},
};

static void fault_is_placed(void **state) {
  const FaultCase *row = *state;
  Diags *diags = test_diags();
  assert_null(json_read(test_arena(), diags, source_of(row->text), (JsonRules){.max_depth = 3}));
  assert_int_equal(diags->error_count, 1);
  assert_contains(test_messages(diags), row->message);
}

static const char *text_at(Span span) {
  return string_copy(test_arena(), span.source->text + span.begin, span.end - span.begin);
}

static void nodes_know_their_places(void **state) {
  (void)state;
  const Source *source = source_of("{\"\\ud83d\\ude00\": [[], 1.50 ,true],\r\n \"b\" : \"层\"}");
  const Tree *root = json_read(test_arena(), test_diags(), source, (JsonRules){0});
  assert_string_equal(text_at(document_span(source, report_at(root, "😀/1"))), "1.50");
  assert_string_equal(text_at(document_span(source, report_at(root, "😀/2"))), "true");
  assert_string_equal(text_at(document_key_span(source, report_at(root, "b"))), "\"b\"");
  assert_string_equal(text_at(document_span(source, report_at(root, "b"))), "\"层\"");
  source = source_of(" 12");
  root = json_read(test_arena(), test_diags(), source, (JsonRules){0});
  assert_string_equal(text_at(document_span(source, root)), "12");
}

// As Python's json.loads gives it.
static void the_last_of_a_repeated_key_may_win(void **state) {
  (void)state;
  const Source *source = source_of("{\"a\": [1, 2], \"b\": 3, \"a\": {\"c\": 4}}");
  const Tree *root =
      json_read(test_arena(), test_diags(), source, (JsonRules){.last_key_wins = true});
  assert_string_equal(tree_text(test_arena(), root), "{a: {c: 4}, b: 3}");
}

// Its escapes make the parser's buffers grow.
static void a_long_key_is_read_whole(void **state) {
  (void)state;
  Text text = text_new(test_arena());
  Text key = text_new(test_arena());
  text_add(&text, "{\"");
  text_repeat(&text, "\\u5c42", 5000);
  text_repeat(&key, "层", 5000);
  text_add(&text, "\": 7}");
  const Tree *root = json_read(test_arena(), test_diags(), source_of(text.bytes), (JsonRules){0});
  assert_true(tree_get_integer(root, key.bytes) == 7);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(nodes_know_their_places),
                                     cmocka_unit_test(the_last_of_a_repeated_key_may_win),
                                     cmocka_unit_test(a_long_key_is_read_whole)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(fault_is_placed, faults);
}
