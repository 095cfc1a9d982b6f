// Gives every rule arbitrary operands, present and absent, in numbers that it does not expect.
#include "frontend/model.h"
#include "frontend/onnx/rule.h"
#include "tests/harness.h"
#include "tests/onnx/model_text.h"

enum { TRIES_PER_RULE = 40, EXTRA_INPUTS = 2 };

static const char declarations[] =
    "input scalar f32[] input vector f32[4] input matrix f32[4, 4] input rows f32[1, 4, 4] "
    "input image f32[1, 4, 4, 4] input none f32[0] input bytes u8[4, 4] input mask bool[4] "
    "tensor one i64[] = (1) tensor pair i64[2] = (1, 2) tensor scale f32[1] ";
static const char *const operands[] = {"_",    "_",     "scalar", "vector", "matrix",
                                       "rows", "image", "none",   "bytes",  "mask",
                                       "one",  "pair",  "scale"};

// Whether the node imports. It either does or has an error.
static bool imports(const char *domain, const OnnxRule *rule, const StringList *inputs) {
  Arena *arena = arena_child(test_arena());
  const char *node = string_format(arena, "y = %s%s(%s)", domain, rule->op_type,
                                   string_join(arena, inputs->items, inputs->count, ", "));
  Bytes bytes = onnx_from_text(arena, string_format(arena, "%s %s output y", declarations, node));
  Diags diags = {.arena = arena};
  ModelRequest request = {.arena = arena, .diags = &diags, .limits = test_limits()};
  bool has_graph = onnx_load(&request, "model.onnx", bytes) != NULL;
  if (has_graph != (diags.error_count == 0)) {
    fail_msg("%s has %d errors, and %s graph", node, diags.error_count, has_graph ? "a" : "no");
  }
  arena_free(arena);
  return has_graph;
}

static int try_rule(const char *domain, const OnnxRule *rule, uint64_t *seed) {
  bool is_variadic = rule->most_inputs == VARIADIC;
  int most = (is_variadic ? rule->least_inputs : rule->most_inputs) + EXTRA_INPUTS;
  int imported = 0;
  for (int i = 0; i < TRIES_PER_RULE; i++) {
    StringList inputs = {0};
    for (int count = random_below(seed, most + 1); count > 0; count--) {
      list_push(test_arena(), &inputs, operands[random_below(seed, COUNT_OF(operands))]);
    }
    bool accepted = imports(domain, rule, &inputs);
    imported += accepted;
    // ONNX lets a node leave out its last inputs, or name them "".
    list_push(test_arena(), &inputs, "_");
    if (imports(domain, rule, &inputs) != accepted && !is_variadic) {
      fail_msg("an absent last input matters to %s", rule->op_type);
    }
  }
  return imported;
}

static void every_rule_imports_or_reports(void **state) {
  (void)state;
  uint64_t seed = 1;
  int imported = 0;
  for (const OnnxFamily *const *family = onnx_families; *family; family++) {
    for (const OnnxRule *rule = (*family)->standard; rule && rule->op_type; rule++) {
      imported += try_rule("", rule, &seed);
    }
    for (const OnnxRule *rule = (*family)->microsoft; rule && rule->op_type; rule++) {
      imported += try_rule("ms.", rule, &seed);
    }
  }
  assert_true(imported > 10 * TRIES_PER_RULE);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_rule_imports_or_reports)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
