#include "tests/harness.h"

#include <netc.h>
#include <stdio.h>
#include <string.h>

#define assert_ok(call) assert_int_equal(call, NETC_OK)

// JSON with single quotes, which C need not escape.
static NetcStatus load(Netc *netc, const char *nodes, const char *output, NetcFetch *fetch,
                       void *context) {
  char json[2048];
  snprintf(json, sizeof json,
           "{'name': 'm', 'nodes': [{'input': 'x', 'dtype': 'f32', 'shape': [1, 2]}, %s], "
           "'outputs': {'y': %s}}",
           nodes, output);
  for (char *quote = strchr(json, '\''); quote; quote = strchr(quote, '\'')) {
    *quote = '"';
  }
  return netc_load_graph(netc, json, fetch, context);
}

static int fetch(void *context, const char *name, void *destination, size_t bytes) {
  ++*(int *)context;
  memcpy(destination, string_equal(name, "w") ? (float[]){1, 2, 3, 4} : (float[]){10, 20}, bytes);
  return 0;
}

static const char layer[] =
    "{'parameter': 'w', 'dtype': 'f32', 'shape': [2, 2], 'supplied': true},"
    "{'constant': 'c', 'dtype': 'f32', 'shape': [2]},"
    "{'op': 'linear', 'name': 'fc', 'operands': [0, 1, 2]},"
    "{'op': 'split', 'operands': [3], 'attributes': {'sizes': 1, 'dim': 1}}";

static void weights_are_fetched_only_to_run(void **state) {
  (void)state;
  Netc *netc = netc_new();
  int fetches = 0;
  double macs;
  assert_ok(load(netc, layer, "[4, 1]", fetch, &fetches));
  assert_ok(netc_figure(netc, "total/macs", &macs));
  assert_true(macs == 4 && fetches == 1);
  assert_ok(netc_compile(netc));
  memcpy(netc_input(netc, 0)->data, (float[]){1, -2}, 8);
  assert_ok(netc_run(netc));
  assert_true(*(const float *)netc_output(netc, 0)->data == 3 - 8 + 20);
  netc_free(netc);
}

static void commands_work_on_the_handles_model(void **state) {
  (void)state;
  Netc *netc = netc_new();
  int fetches = 0;
  assert_ok(load(netc, layer, "3", fetch, &fetches));
  assert_ok(netc_command(netc, 2, (const char *[]){"--validate", "--backward"}));
  assert_ok(netc_command(netc, 2, (const char *[]){"--list", "<graph>"}));
  assert_ok(netc_command(netc, 2, (const char *[]){"--diff", "<graph>"}));
  assert_int_equal(netc_command(netc, 1, (const char *[]){"--budget=macs=3"}), NETC_CHECK_FAILED);
  assert_int_equal(netc_command(netc, 1, (const char *[]){"-Dbatch=2"}), NETC_BAD_INPUT);
  assert_contains(netc_messages(netc), "'batch' cannot be set");
  netc_free(netc);
}

static void faults_name_their_node(void **state) {
  (void)state;
  static const struct {
    const char *node, *message;
  } cases[] = {
      {"7", "a node must be a map"},
      {"{'op': 'rellu', 'name': 'a.b', 'operands': [0]}", "'a.b'"},
      {"{'op': 'moe', 'operands': [0, 0, 0]}", "cannot be described"},
      {"{'op': 'relu'}", "needs the operand 'x'"},
      {"{'op': 'relu', 'operands': [0, 0]}", "too many operands"},
      {"{'op': 'relu', 'operands': [1]}", "no result of an earlier node"},
      {"{'op': 'relu', 'operands': [[0, 1]]}", "no result of an earlier node"},
      {"{'op': 'relu', 'operands': [0], 'attributes': {'dim': 1}}", "relu takes no 'dim'"},
      {"{'op': 'reshape', 'operands': [0]}", "needs the attribute 'shape'"},
      {"{'op': 'gelu', 'operands': [0], 'attributes': {'approximate': 1}}", "one of none, tanh"},
      {"{'op': 'relu', 'operands': [0], 'results': [{'dtype': 'f32', 'shape': [2]}]}",
       "gives f32[1, 2], where f32[2] was expected"},
      {"{'op': 'picked_product', 'operands': [0], 'attributes': {'summed_axis': 0}}",
       "matrices that fit"},
      {"{'input': 'x', 'dtype': 'f32', 'shape': []}", "used twice"},
      {"{'buffer': 'b', 'dtype': 'f32', 'shape': [-1]}", "cannot be negative"},
      {"{'constant': 'c', 'dtype': 'f32', 'shape': [2]}", "did not supply the values of 'c'"},
  };
  Netc *netc = netc_new();
  for (int i = 0; i < COUNT_OF(cases); i++) {
    assert_int_equal(load(netc, cases[i].node, "1", NULL, NULL), NETC_BAD_INPUT);
    assert_contains(netc_messages(netc), cases[i].message);
  }
  netc_free(netc);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(weights_are_fetched_only_to_run),
      cmocka_unit_test(commands_work_on_the_handles_model),
      cmocka_unit_test(faults_name_their_node),
  };
  return cmocka_run_group_tests_name("described graphs", tests, NULL, NULL);
}
