// What a model's text makes: names, weights, outputs and settings, however it is laid out, saved
// or split into files.
#include "frontend/model.h"
#include "ir/sources.h"
#include "support/embedded.h"
#include "tests/harness.h"

#include <math.h>

static const char *row_names(const Graph *graph) {
  StringList names = {0};
  for (int i = 0; i < graph->nodes.count; i++) {
    if (!node_is_source(graph->nodes.items[i])) {
      list_push(test_arena(), &names, graph->nodes.items[i]->name);
    }
  }
  return string_join(test_arena(), names.items, names.count, " ");
}

static const char *weight_list(const Graph *graph) {
  Text text = text_new(test_arena());
  for (int i = 0; i < graph->weights.count; i++) {
    const Value *value = graph->weights.items[i];
    const Weight *weight = value_weight(value);
    text_printf(&text, "%s%s", i ? " " : "", weight->name);
    for (int k = 0; k < weight->aliases.count; k++) {
      text_printf(&text, "=%s", weight->aliases.items[k]);
    }
    text_add(&text, shape_text(test_arena(), value->type.shape));
  }
  return text.bytes;
}

typedef struct {
  const char *name, *definitions, *result, *rows, *weights; // Null is not checked.
} NameCase;

// x is f32[2, 4, 6]. The layers' weights are those of PyTorch's modules.
static const NameCase names[] = {
    {"calls are numbered by callee", "def f(x) { return x |> relu() |> relu() }",
     "x |> f() |> relu() |> f() as g |> f()",
     "f_0.relu_0 f_0.relu_1 relu_0 g.relu_0 g.relu_1 f_1.relu_0 f_1.relu_1", ""},
    {"operators are numbered", "", "-x[0] + x + x", "slice_0 neg_0 add_0 add_1", ""},
    {"as _ adds no level", "def f(x) { return linear(x, 6, false) as _ |> relu() }",
     "x |> relu() as _ |> f() as 'a.b'", "relu_0 a.b a.b.relu_0", "a.b.weight[6, 6]"},
    {"a label binds to one call", "", "linear(linear(x, 1, false), 2, false) as a", "linear_0 a",
     "linear_0.weight[1, 6] a.weight[2, 1]"},
    {"sharing covers the whole call", "def f(x) { return x |> linear(6) |> prelu() as p }",
     "x |> f() as shared s |> f() as shared s", "s.linear_0 s.p s.linear_0 s.p",
     "s.linear_0.weight[6, 6] s.linear_0.bias[6] s.p.weight[1]"},
    {"a tied weight has both names", "w = weight([6, 6]) as table",
     "x |> linear(6, false, w) as shared a |> linear(6, false, w) as shared a", "a a",
     "table=a.weight[6, 6]"},
    {"grouped convolution", "", "conv1d(x, 8, 3, groups=2) as c", "c",
     "c.weight[8, 2, 3] c.bias[8]"},
    {"transposed convolution", "", "conv_transpose1d(x, 6, [3], groups=2) as c", "c",
     "c.weight[4, 3, 3] c.bias[6]"},
    {"batch norm", "", "batch_norm(x) as n", "n",
     "n.weight[4] n.bias[4] n.running_mean[4] n.running_var[4]"},
    {"other norms", "", "x |> layer_norm(2, bias=false) as l |> rms_norm() as r |> instance_norm()",
     "l r instance_norm_0", "l.weight[4, 6] r.weight[6]"},
    {"attention", "", "multi_head_attention(x, 2) as a", NULL,
     "a.in_proj_weight[18, 6] a.in_proj_bias[18] a.out_proj.weight[6, 6] a.out_proj.bias[6]"},
    {"attention to another width", "", "multi_head_attention(x, 2, x[..., :5], bias=false) as a",
     NULL,
     "a.q_proj_weight[6, 6] a.k_proj_weight[6, 5] a.v_proj_weight[6, 5] a.out_proj.weight[6, 6]"},
    {"recurrent layers", "", "gru(x, 2, bias=false, bidirectional=true) as g",
     "g.l0 g.l0_reverse g.concat_0",
     "g.weight_ih_l0[6, 6] g.weight_hh_l0[6, 2] g.weight_ih_l0_reverse[6, 6] "
     "g.weight_hh_l0_reverse[6, 2]"},
    {"shared calls have caches of their own", "",
     "kv_cache(x, 3) as shared k, kv_cache(x, 3) as shared k", "k k",
     "k.cache[2, 3, 6] k.cache_1[2, 3, 6]"},
    {"shared calls have states of their own",
     "def f(x) { s = state('s', x.shape); return keep(s, s + x) }",
     "f(x) as shared k, f(x) as shared k", NULL, "k.s[2, 4, 6] k.s_1[2, 4, 6]"},
    {"an op as the expert", "def route(x) { g, i = topk(x, 1); return moe(x, g, i, abs, 6) }",
     "route(x) as _", "topk_0 moe_0", ""},
    {"experts",
     "def e(x) { return linear(x, 6, false) as fc }\n"
     "def route(x) { g, i = topk(x[..., :2], 1); return moe(x, g, i, e, 2) as experts }",
     "route(x) as _", "slice_0 topk_0 experts",
     "experts.0.fc.weight[6, 6] experts.1.fc.weight[6, 6]"},
};

static const Graph *model_of(const char *definitions, const char *result) {
  return test_graph(
      string_format(test_arena(), "%s\nnet m(x: f32[2, 4, 6]) { return %s }", definitions, result),
      false);
}

static void names_match(void **state) {
  const NameCase *row = *state;
  const Graph *graph = model_of(row->definitions, row->result);
  if (row->rows) {
    assert_string_equal(row_names(graph), row->rows);
  }
  assert_string_equal(weight_list(graph), row->weights);
}

typedef struct {
  const char *name, *result;
  Init init; // Of the last weight.
} InitCase;

static const InitCase inits[] = {
    // PyTorch: 1 / sqrt(fan-in), where the fan-in is 4 * 4.
    {"a convolution's bias", "conv1d(x, 3, 4)", {INIT_UNIFORM, 0.25}},
    {"a convolution's weight", "conv1d(x, 3, 4, bias=false)", {INIT_UNIFORM, 0.25}},
    {"an LSTM's, by its hidden size", "lstm(x, 25)", {INIT_UNIFORM, 0.2}},
    {"an embedding", "embedding(arange(2), 3, 4)", {INIT_NORMAL, 1}},
    {"a running variance", "batch_norm(x)", {INIT_CONSTANT, 1}},
    {"a PReLU's slope", "prelu(x)", {INIT_CONSTANT, 0.25}},
};

static void init_matches(void **state) {
  const InitCase *row = *state;
  const Graph *graph = model_of("", row->result);
  Init init = value_weight(graph->weights.items[graph->weights.count - 1])->init;
  assert_int_equal(init.kind, row->init.kind);
  assert_true(fabsl(init.scale - row->init.scale) < 1e-12);
}

typedef struct {
  const char *name, *source;
} LayoutCase;

// All are the same model.
static const LayoutCase layouts[] = {
    {"one line", "net m(x: f32[2, 3]) { n = 6 - 1; return linear(x, n) as fc }"},
    {"continued lines", "net m(\n x: f32[2,\n 3,],\n)\n{\n n =\n 6 -\n 1\n return x # in\n\n # "
                        "out\n |> linear(\n n,\n ) as fc,\n}"},
    {"a backslash", "net m(x: f32[2, 3]) { return linear(x, 5) \\\n as fc }"},
    {"else on its own line", "net m(x: f32[2, 3]) {\n if false {\n }\n\n else if false {}\n else "
                             "{\n return linear(x, 5) as fc\n }\n}"},
    {"soft keywords", "param param = 5\nshared = param\nnet net(net: f32[2, 3]) { param = shared\n "
                      "return linear(net, param) as fc }"},
    {"CRLF and tabs",
     "# a\r\nnet m(x: f32[2, 3]) {\r\n\ty = x\r\n\t\t|> linear(5) as fc\r\n\treturn y\r\n}\r\n"},
    {"carriage returns", "# a\rnet m(x: f32[2, 3]) {\ry = linear(x, 5) as fc\rreturn y\r}"},
    {"pasted from a paper", "net\u00a0m(x:\u2009f32[2,\u202f3])\u200b { return linear(x, 7 \u2212 "
                            "1 \u2013 1) as “f{‘c’}” }"},
    {"other alphabets", "größe = 5\nnet m(α: f32[2, 3]) { return linear(α, größe) as fc }"},
    {"a type from a param", "param t = 'f32'\nnet m(x: t[2, 3]) { return linear(x, 5) as fc }"},
};

static void layout_makes_no_difference(void **state) {
  const LayoutCase *row = *state;
  assert_string_equal(weight_list(test_graph(row->source, false)), "fc.weight[5, 3] fc.bias[5]");
}

typedef struct {
  const char *name, *value, *setting;
} DefineCase;

static const DefineCase defines[] = {
    {"integer", "-3", "-3"},
    {"real", "0.75", "0.75"},
    {"bool", "false", "false"},
    {"Python's bool", "True", "true"},
    {"list", "[3,[9,x]]", "[3, [9, x]]"},
    {"bare list", "3,9", "[3, 9]"},
    {"word", "same", "same"},
    {"no arithmetic", "1+2", "1+2"},
    {"no comment", "1#2", "1#2"},
};

static void define_is_read(void **state) {
  const DefineCase *row = *state;
  Outcome outcome =
      run_netc_ok("param p = 1 // 0\nnet m(x: f32[1]) { return x }", "-D p=%s", row->value);
  assert_string_equal(report_text(outcome.report, "settings/p"), row->setting);
}

static void params_are_checked_and_take_functions(void **state) {
  (void)state;
  const char *source =
      "param act = relu\nparam width = 2\nn = 1\nnet m(x: f32[width]) { return act(x) }";
  assert_string_equal(report_text(run_netc_ok(source, "-D act=tanh").report, "ops/0/op"), "tanh");
  assert_contains(run_netc(source, "-D act=rleu").messages, "did you mean 'relu'?");
  assert_contains(run_netc(source, "-D widht=1").messages, "the params are act, width");
  assert_contains(run_netc(source, "-D n=1").messages, "'n' is a constant");
  assert_contains(run_netc(source, "--symbolic act").messages, "must be an integer");
  assert_contains(run_netc(source, "--symbolic width -D width=-1").messages, "must be a size");
}

static void symbols_flow_into_sizes_and_scales(void **state) {
  (void)state;
  const char *source = "param n = 4\n"
                       "net m(x: f32[n, 3]) {\n"
                       "  assert n % 4 == 0\n"
                       "  if x.shape[0] == n and n > 0 and [n, 1] != [4, 2] { x = x / sqrt(n) }\n"
                       "  return linear(x, 4 * n / 2, bias=false)\n"
                       "}";
  assert_string_equal(report_text(run_netc_ok(source, "--symbolic n").report, "total/params"),
                      "6*n");
}

static void weights_follow_the_first_float_input(void **state) {
  (void)state;
  const Graph *graph = test_graph(
      "net m(i: i64[1], x: bf16[1], y: f64[1]) { return x * weight([1]), buffer([1], 'i32') }",
      false);
  assert_int_equal(graph->weights.items[0]->type.dtype, DTYPE_BF16);
  assert_int_equal(graph->weights.items[1]->type.dtype, DTYPE_I32);
}

static void outputs_have_distinct_names(void **state) {
  (void)state;
  const Graph *graph = model_of("", "chunk(x, 2) as c, boxes=x, both=[x, x]");
  static const char *const expected[] = {"c", "c_1", "boxes", "both.0", "both.1"};
  assert_int_equal(graph->outputs.count, COUNT_OF(expected));
  for (int i = 0; i < COUNT_OF(expected); i++) {
    assert_string_equal(graph->outputs.items[i].name, expected[i]);
  }
}

static void one_net_is_chosen(void **state) {
  (void)state;
  const char *source = "net a(x: f32[1]) { return x }\nnet b(x: f32[2]) { return x }";
  assert_string_equal(report_text(run_netc_ok(source, "--net b").report, "outputs/0/shape"), "[2]");
  assert_contains(run_netc(source, "--cost").messages, "several nets: a, b");
  assert_contains(run_netc(source, "--net c").messages, "there is no net 'c'");
  assert_contains(run_netc("n = 1", "--cost").messages, "defines no net");
}

static Outcome run_importer(const char *imports, const char *result, const char *options) {
  return run_netc(
      string_format(test_arena(), "%s\nnet m(x: f32[1, 2]) { return %s }", imports, result),
      "--cost %s", options);
}

static const char *first_shape(Outcome outcome) {
  assert_int_equal(outcome.status, 0);
  return report_text(outcome.report, "outputs/0/shape");
}

static void imports_are_found_and_scoped(void **state) {
  (void)state;
  test_write("lib/sizes.net", "param width = 3\nn = 1");
  test_write("lib/a.net", "import 'sizes.net'\nn = 4\ndef relu(x) { return linear(x, width) }\ndef "
                          "f(x) { return relu(x) }");
  test_write("lib/b.net", "import '../lib/sizes.net'\nn = 5");
  test_write("lib/older.net", "def quantize(x, width) { return linear(x, width) }");
  assert_string_equal(first_shape(run_importer("import 'lib/older.net'", "quantize(x, 9)", "")),
                      "[1, 9]");
  const char *folder = string_format(test_arena(), "-I '%s'", test_path("lib"));
  assert_string_equal(first_shape(run_importer("import 'a.net'", "f(x)", folder)), "[1, 3]");
  assert_string_equal(first_shape(run_importer("import 'lib/a.net'", "f(x)", "-D width=7")),
                      "[1, 7]");
  assert_string_equal(first_shape(run_importer("import 'lib/a.net'; width = 9", "f(x)", "")),
                      "[1, 3]");
  assert_string_equal(first_shape(run_importer("import 'lib/a.net'; import 'lib/sizes.net'; n = 6",
                                               "linear(x, n)", "")),
                      "[1, 6]");
  assert_string_equal(
      first_shape(run_importer("import 'lib/a.net'; import 'lib/b.net'", "linear(x, width)", "")),
      "[1, 3]");
  assert_contains(
      run_importer("import 'lib/a.net'; import 'lib/b.net'", "linear(x, n)", "").messages,
      "two imports define 'n'");

  Outcome standard = run_importer("import 'lib/a.net'", "relu(x)", "");
  assert_string_equal(first_shape(standard), "[1, 2]");
  assert_contains(standard.messages, "this is the standard 'relu'");
}

static void bad_imports_are_explained(void **state) {
  (void)state;
  test_write("ping.net", "import 'pong.net'");
  test_write("pong.net", "import 'ping.net'");
  test_write("broken.net", "\nn = = 1");
  assert_contains(run_importer("import 'ping.net'", "x", "").messages, "the imports form a cycle");
  assert_contains(run_importer("import 'ping.net'", "x", "--limit import_depth=1").messages,
                  "nested imports");
  assert_contains(run_importer("import 'broken.net'", "x", "").messages, "broken.net:2:5: error");
  assert_contains(run_importer("import 'resnet.net'", "x", "").messages, "has \"zoo/resnet.net\"");
}

// The layers are parsed one by one as they are used, so a slip in a rare one would go unseen.
static void the_standard_library_parses(void **state) {
  (void)state;
  ModelRequest request = {.arena = test_arena(), .diags = test_diags(), .limits = test_limits()};
  for (const EmbeddedFile *file = embedded_files; file < embedded_files + embedded_file_count;
       file++) {
    if (string_ends_with(file->path, ".net")) {
      net_names(&request, &(Source){file->path, file->text, file->length}, &(StringList){0});
    }
  }
  assert_string_equal(test_messages(request.diags), "");
}

static void nets_are_listed(void **state) {
  (void)state;
  static const char text[] = "net a() {}\ndef f() {}\nnet b() {}";
  ModelRequest request = {.arena = test_arena(), .diags = test_diags(), .limits = test_limits()};
  StringList found = {0};
  assert_true(net_names(&request, &(Source){"two.net", text, sizeof text - 1}, &found));
  assert_string_equal(string_join(test_arena(), found.items, found.count, " "), "a b");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(params_are_checked_and_take_functions),
      cmocka_unit_test(symbols_flow_into_sizes_and_scales),
      cmocka_unit_test(weights_follow_the_first_float_input),
      cmocka_unit_test(outputs_have_distinct_names),
      cmocka_unit_test(one_net_is_chosen),
      cmocka_unit_test(imports_are_found_and_scoped),
      cmocka_unit_test(bad_imports_are_explained),
      cmocka_unit_test(the_standard_library_parses),
      cmocka_unit_test(nets_are_listed),
  };
  return run_rows(names_match, names) + run_rows(init_matches, inits) +
         run_rows(layout_makes_no_difference, layouts) + run_rows(define_is_read, defines) +
         cmocka_run_group_tests(tests, NULL, NULL);
}
