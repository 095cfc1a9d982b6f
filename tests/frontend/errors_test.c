// Each faulty model gives an error at the right place that names the cause.
#include "tests/harness.h"

#include <string.h>

typedef struct {
  const char *name, *source;
  const char *place; // "line:column", of the first error.
  const char *message;
  const char *options;
} ErrorCase;

// The statements start on line 2, in column 1.
#define BODY(statements) "net m(x: f32[1, 3, 8, 8]) {\n" statements "\nreturn x\n}\n"
#define ROW(label, text, at, part)                                                                 \
  { .name = (label), .source = (text), .place = (at), .message = (part) }

static const ErrorCase syntax_errors[] = {
    ROW("stray character", BODY("n = 3 $ 4"), "2:7", "unexpected character '$'"),
    ROW("times sign", BODY("n = 3 × 4"), "2:7", "write '*'"),
    ROW("missing comma", BODY("x = conv2d(x, 4 3)"), "2:17", "expected ',' or ')', not '3'"),
    ROW("missing value", "n =", "1:4", "expected a value, not the end of the file"),
    ROW("missing in", BODY("for i\n"), "2:6", "expected 'in', not the end of the line"),
    ROW("open string", BODY("s = \"fc"), "2:5", "not closed on its line"),
    ROW("open string at the end", "s = 'fc", "1:5", "not closed on its line"),
    ROW("open field", BODY("s = \"a{f('b\""), "2:5", "write '{{' for a brace"),
    ROW("open bracket", BODY("x = relu(x"), "2:9", "this '(' is never closed"),
    ROW("open brace", "net m(x: f32[1]) {\n  return x\n", "1:18", "this '{' is never closed"),
    ROW("def in a def", "def f(x) {\n  return x\n" BODY(""), "3:1", "this '{' is still open"),
    ROW("stray brace", "}", "1:1", "expected 'def', 'net'"),
    ROW("operator after a pipe", BODY("y = x |> relu() + x"), "2:10", "(x |> relu()) + x"),
    ROW("pipe into a name", BODY("y = x |> relu"), "2:10", "write relu()"),
    ROW("leading operator", BODY("y = x\n+ x"), "3:1", "end it with the operator"),
    ROW("leading minus", BODY("y = x\n- x"), "3:1", "this value is not used"),
    ROW("Python's colon", BODY("for i in range(3):"), "2:18", "between '{' and '}'"),
    ROW("input without a type", "net m(x) { return x }", "1:8", "an input has a type"),
    ROW("label on a sum", BODY("y = (x + x) as s"), "2:5", "only a call takes a label"),
    ROW("two labels", BODY("y = relu(x) as a as b"), "2:21", "already has a label"),
    ROW("assignment to an item", BODY("x[0] = 1"), "2:1", "values are immutable"),
    ROW("update of two names", BODY("a, b += 1"), "2:1", "only a name can be assigned"),
    ROW("positional after named", BODY("linear(x, bias=true, 3)"), "2:22", "cannot follow 'bias='"),
    ROW("repeated parameter", "def f(a, a) {}", "1:10", "two arguments named 'a'"),
    ROW("unknown annotation", "def f(a: float) {}", "1:10", "unknown annotation 'float'"),
    ROW("computed import", "import '{1}'", "1:8", "cannot interpolate"),
    ROW("huge literal", "n = 1000000000000000000000000000000000000000", "1:5", "128 bits"),
};

static const ErrorCase meaning_errors[] = {
    ROW("misspelt variable", BODY("width = 4\nlinear(x, widht)"), "3:11", "did you mean 'width'?"),
    ROW("class name", BODY("x = x\n|> MaxPool2d(2)"), "3:4", "did you mean 'max_pool2d'?"),
    ROW("Python's constant", BODY("linear(x, 4, bias=True)"), "2:19", "write 'true'"),
    ROW("cat", BODY("cat([x, x])"), "2:1", "write 'concat'"),
    ROW("input size", BODY("conv2d(x, 4, 3, in_channels=3)"), "2:17", "input sizes are inferred"),
    ROW("misspelt keyword", BODY("conv2d(x, 4, 3, strid=2)"), "2:17", "did you mean 'stride'?"),
    ROW("method", BODY("x.view(-1)"), "2:1", "write reshape(x, shape)"),
    ROW("unknown method", BODY("x.relu()"), "2:1", "x |> relu(...)"),
    ROW("dotted label", BODY("y = relu(x) as a.b"), "2:5", "needs quotes"),
    ROW("max of a tensor", BODY("max(x, 0)"), "2:1", "maximum(a, b)"),
    ROW("the library's own forms", BODY("tie(x)"), "2:1", "unknown name 'tie'"),
    ROW("caller's variable", "def f() { return n }\n" BODY("n = 1; f()"), "1:18",
        "in f, called at"),
    ROW("constant used early", "a = b\nb = 1\n" BODY(""), "1:5", "runs in order"),
    ROW("defined twice", "f = 1\ndef f() {}\n" BODY(""), "2:5", "'f' is defined twice"),
    ROW("missing argument", BODY("linear(x)"), "2:1", "needs its argument 'out_features'"),
    ROW("too many arguments", BODY("relu(x, 1)"), "2:1", "at most 1 argument, and is given 2"),
    ROW("argument twice", BODY("linear(x, 4, out_features=4)"), "2:14", "'out_features' twice"),
    ROW("not a function", BODY("n = 1; n(2)"), "2:8", "cannot call 1"),
    ROW("def names its result", "def f() { return a=1 }\n" BODY("f()"), "1:18", "only a net names"),
    ROW("def without return", "def f() {}\n" BODY("relu(f())"), "3:1", "without a 'return'"),
    ROW("none in arithmetic", BODY("y = x + none"), "2:5", "cannot apply '+' to the tensor"),
    ROW("fractional size", BODY("linear(x, 7 / 2)"), "2:1",
        "out_features must be an integer, not 3.5"),
    ROW("infinite size", BODY("linear(x, inf)"), "2:1", "must be an integer, not inf"),
    ROW("zero size", BODY("conv2d(x, 4, [3, 0])"), "2:1", "kernel_size must be at least 1, not 0"),
    ROW("huge size", BODY("zeros([2 ** 63])"), "2:1", "2^63 - 1"),
    ROW("huge axis", BODY("softmax(x, 2 ** 63)"), "2:1", "an integer of 64 bits"),
    ROW("number for a tensor", BODY("linear(3, 4)"), "2:1", "x must be a tensor, not 3"),
    ROW("bad choice", BODY("gelu(x, 'fast')"), "2:1", "must be \"none\" or \"tanh\""),
    ROW("bad padding", BODY("conv2d(x, 4, 3, padding='full')"), "2:1",
        "\"valid\", \"same\" or \"causal\""),
    ROW("bad flag", BODY("sum(x, 1, keepdim=2)"), "2:1", "keepdim must be true or false"),
    ROW("bad equation", BODY("einsum(x, x)"), "2:1", "must be a string"),
    ROW("bad number", BODY("leaky_relu(x, none)"), "2:1", "must be a number, not none"),
    ROW("bad type", BODY("cast(x, 'float32')"), "2:1", "write 'f32'"),
    ROW("type that is no string", BODY("cast(x, 32)"), "2:1", "a type's name"),
    ROW("bad input type", "net m(x: real[1]) { return x }", "1:10", "unknown element type 'real'"),
    ROW("bad init", BODY("weight([1], init='he')"), "2:1", "init must be"),
    ROW("empty input", "net m(x: f32[2, 0]) { return x }", "1:17", "at least 1, not 0"),
    ROW("shapes in a def", "def f(x) { return x + ones([5]) }\n" BODY("f(x)"), "1:19",
        "[1, 3, 8, 8]"),
    ROW("operator on a later line", BODY("y = (x *\n2) + ones([5])"), "3:4", "[5]"),
    ROW("inside a layer", BODY("x = x\n|> conv2d(8, 3, groups=2)"), "3:4", "the 3 input channels"),
    ROW("inside the zoo", "import 'zoo/resnet.net'\n" BODY("basic_block(x, 4, 0)"), "3:1",
        "stride"),
    ROW("tied weight's shape", BODY("linear(x, 2, weight=weight([8, 2]))"), "2:1",
        "must be [2, 8], not [8, 2]"),
    ROW("tensor condition", BODY("if x > 0 {}"), "2:4", "a condition cannot be a tensor"),
    ROW("assert", BODY("assert 1 > 2, 'only {x.ndim}'"), "2:8", "assertion failed: only 4"),
    ROW("bare assert", "assert false\n" BODY(""), "1:8", "assertion failed"),
    ROW("division by zero", BODY("n = 8 % 0"), "2:5", "division by zero"),
    ROW("overflow", BODY("n = 10 ** 40"), "2:5", "128 bits"),
    ROW("complex power", BODY("n = (-1) ** 0.5"), "2:5", "not a real number"),
    ROW("complex root", BODY("sqrt(-1)"), "2:1", "sqrt(-1) is not a real number"),
    ROW("negated string", BODY("n = -'a'"), "2:5", "cannot negate"),
    ROW("unordered values", BODY("n = [1] < 2"), "2:5", "cannot apply '<'"),
    ROW("in a number", BODY("n = 1 in 2"), "2:5", "cannot apply 'in'"),
    ROW("index past the end", BODY("n = [4, 5][2]"), "2:5", "index 2 is out of range"),
    ROW("two indices of a list", BODY("n = [4][0, 0]"), "2:5", "only a tensor takes several"),
    ROW("index of a number", BODY("n = 4[0]"), "2:5", "cannot index 4"),
    ROW("too many indices", BODY("y = x[0, 0, 0, 0, 0]"), "2:5", "5 indices are too many"),
    ROW("two ellipses", BODY("y = x[..., ...]"), "2:5", "only one '...'"),
    ROW("slice that stands still", BODY("y = x[::0]"), "2:7", "step cannot be 0"),
    ROW("range that stands still", BODY("range(0, 3, 0)"), "2:1", "step cannot be 0"),
    ROW("minimum of nothing", BODY("min([])"), "2:1", "at least one number"),
    ROW("length of a number", BODY("len(3)"), "2:1", "len takes a list, not 3"),
    ROW("loop over a number", BODY("for i in 3 {}"), "2:10", "write range(...)"),
    ROW("wrong count unpacked", BODY("a, b = x.shape"), "2:1", "cannot unpack 4 values into 2"),
    ROW("tensor unpacked", BODY("a, b = x"), "2:1", "cannot unpack the tensor"),
    ROW("label in a loop", BODY("for i in [1, 2] { relu(x) as r }"), "2:19",
        "put a counter in the label"),
    ROW("shared only once", BODY("relu(x) as r\nrelu(x) as shared r"), "3:1", "first used here"),
    ROW("label meets a number", BODY("relu(x) as relu_0\nrelu(x)"), "3:1",
        "'relu_0' is used twice"),
    ROW("repeat within one shared call",
        "def f(x) { relu(x) as r; relu(x) as r }\n" BODY("f(x) as shared s"), "1:26",
        "'s.r' is used twice"),
    ROW("unnamed weights meet", "def f() { weight([1]) as _; weight([1]) as _ }\n" BODY("f()"),
        "1:29", "'f_0' is used twice"),
    ROW("shared at two shapes", BODY("linear(linear(x, 2) as shared f, 2) as shared f"), "2:1",
        "it is f32[2, 8], and this call needs f32[2, 2]"),
    ROW("shared without a name", BODY("relu(x) as shared _"), "2:1", "needs one"),
    ROW("empty label", BODY("relu(x) as 'a..b'"), "2:1", "an empty part"),
    ROW("no return", "net m(x: f32[1]) {}", "1:5", "ends without a 'return'"),
    ROW("nothing returned", BODY("return"), "2:1", "at least one tensor"),
    ROW("number returned", BODY("return x, 3"), "2:11", "returns tensors, not 3"),
    ROW("outputs of one name", BODY("return a=x, a=x"), "2:13", "two outputs are named 'a'"),
    ROW("nets of one name", BODY("") BODY(""), "5:5", "two nets named 'm'"),
    ROW("absent field", BODY("n = (width=1).widht"), "2:5", "did you mean 'width'?"),
    ROW("repeated field", BODY("n = (a=1, a=2)"), "2:11", "has 'a' twice"),
    ROW("record as a condition", BODY("if (a = 1) {}"), "2:4", "compare with '=='"),
    ROW("record's index", BODY("n = (a=1)[0]"), "2:5", "one string"),
    ROW("late param", BODY("param p = 1"), "2:7", "comes too late"),
    ROW("tensor as a param", "param p = ones([1])\n" BODY(""), "1:7", "a param must be"),
    ROW("expert reaches outside",
        "t = ones([8])\ndef e(x) { return x + t }\n" BODY("moe(x, x, x, e, 2)"), "2:19",
        "from outside the expert"),
    ROW("state that is not kept", BODY("state('s', 2)"), "2:1", "the state 's' is never kept"),
    ROW("state that is kept twice",
        "def f(x) { s = state('s', x.shape); keep(s, x)\nkeep(s, x) }\n" BODY("f(x)"), "2:1",
        "'f_0.s' is kept twice"),
    ROW("state of another shape", BODY("keep(state('s', 3), x)"), "2:1",
        "is f32[3], so it cannot keep"),
    ROW("keeping what is no state", BODY("keep(x, x)"), "2:1", "keep takes what state() gave"),
    ROW("state in an expert", "def e(x) {\nstate('s', 2) }\n" BODY("moe(x, x, x, e, 2)"), "2:1",
        "cannot have a state"),
    ROW("an expert's name is taken",
        "def e(x) { return linear(x, 8) as f }\n" BODY(
            "moe(x, x, cast(x, 'i64'), e, 9) as m\nweight(1) as 'm.7.f.bias'"),
        "4:1", "'m.7.f.bias' is used twice"),
    ROW("an expert takes a name",
        "def e(x) { return linear(x, 8) as f }\n" BODY(
            "weight(1) as 'm.7.f.bias'\nmoe(x, x, cast(x, 'i64'), e, 9) as m"),
        "4:1", "'m.7.f.bias' is used twice"),
    ROW("expert gives a list", "def e(x) { return x, x }\n" BODY("moe(x, x, x, e, 2)"), "3:1",
        "one tensor"),
};

#define SYMBOLIC(label, statements, at, part)                                                      \
  { label, "param n = 4; " BODY(statements), at, part, "--symbolic n" }

static const ErrorCase symbol_errors[] = {
    SYMBOLIC("loop", "for i in range(n) {}", "2:10", "depends on 'n', which is symbolic"),
    SYMBOLIC("branch", "if n > 2 {}", "2:4", "depends on 'n'"),
    SYMBOLIC("truth", "if n - 4 {}", "2:4", "depends on 'n'"),
    SYMBOLIC("list in a branch", "if [n, 1] == [4, 1] {}", "2:4", "depends on 'n'"),
    SYMBOLIC("through a real", "linear(x, int(max(sqrt(n), 1)))", "2:11", "depends on 'n'"),
    SYMBOLIC("stride", "conv2d(x, 1, 1, stride=n)", "2:1", "stride depends on 'n'"),
    SYMBOLIC("scale factor", "interpolate(x, scale_factor=n / 3)", "2:1", "depends on 'n'"),
    SYMBOLIC("label", "relu(x) as 'r{n}'", "2:15", "depends on 'n'"),
    SYMBOLIC("assert", "assert n > 4, 'n is {n}'", "2:8", "n is 4"),
};

static const ErrorCase limit_errors[] = {
    ROW("endless recursion", "def f() { return f() }\n" BODY("f()"), "1:18",
        "limit on nested calls"),
    ROW("recursion in a default", "def f(a=f()) {}\n" BODY("f()"), "1:9", "nest too deeply"),
    ROW("long range", BODY("range(10 ** 12)"), "2:1", "limit on a list's length"),
    ROW("long repeat", BODY("v = [1, 2] * 2 ** 62"), "2:5", "limit on a list's length"),
    ROW("doubled string", BODY("s = 'a'\nfor i in range(60) { s += s }"), "3:22",
        "bytes of a string"),
    ROW("doubled text", BODY("s = 'a'\nfor i in range(60) { s = '{s}{s}' }"), "3:26",
        "bytes of a string"),
    ROW("doubled list as text", BODY("v = []\nfor i in range(9) { v = [v] * 9 }\ns = '{v}'"), "4:5",
        "bytes of a string"),
    ROW("rank", BODY("zeros([1] * 17)"), "2:1", "a tensor's rank"),
    ROW("experts", BODY("moe(x, x, x, relu, 10 ** 15)"), "2:1", "the ops in a graph"),
    {"steps", BODY("v = range(99)\nfor i in v { for j in v {} }"), "3:14", "evaluation steps",
     "--limit steps=5000"},
    {"doubled lists compared", BODY("v = []\nfor i in range(99) { v = [v, v] }\nn = v == v"), "4:5",
     "evaluation steps", "--limit steps=5000"},
    {"ops", BODY("for i in range(99) { x = -x }"), "2:26", "the ops in a graph", "--limit ops=50"},
    {"brackets", "n = ((((1))))", "1:8", "nested syntax", "--limit syntax_depth=3"},
    {"operators", "n = - - - - - 1", "1:9", "nested syntax", "--limit syntax_depth=3"},
    {"interpolation", "s = '{'{'{1}'}'}'", "1:9", "nested interpolation",
     "--limit interpolation_depth=1"},
};

static void error_is_reported(void **state) {
  const ErrorCase *row = *state;
  Outcome outcome = run_netc(row->source, "--check %s", row->options ? row->options : "");
  const char *first_line =
      string_copy(test_arena(), outcome.messages, strcspn(outcome.messages, "\n"));
  assert_contains(first_line, string_format(test_arena(), "model.net:%s: error: ", row->place));
  assert_contains(outcome.messages, row->message);
  assert_lacks(outcome.messages, "<stdlib>");
  assert_int_equal(outcome.status, 1);
}

static int error_count(const char *messages) {
  int count = 0;
  for (const char *at = strstr(messages, ": error: "); at; at = strstr(at + 1, ": error: ")) {
    count++;
  }
  return count;
}

static void each_syntax_error_is_reported_once(void **state) {
  (void)state;
  const char *messages = run_netc("def f(a b) {\n"
                                  "  if a = 1 {\n"
                                  "    c = = 1\n"
                                  "  } else { d = ) }\n"
                                  "  e = g(1 2,\n"
                                  "        3)\n"
                                  "  return e\n"
                                  "}\n"
                                  "n = 1 $ $\n",
                                  "--check")
                             .messages;
  static const int lines[] = {1, 2, 3, 4, 5, 9};
  for (int i = 0; i < COUNT_OF(lines); i++) {
    assert_contains(messages, string_format(test_arena(), "model.net:%d:", lines[i]));
  }
  assert_int_equal(error_count(messages), COUNT_OF(lines));
}

static const char *repeated(const char *before, const char *part, int times, const char *after) {
  Text text = text_new(test_arena());
  text_add(&text, before);
  text_repeat(&text, part, times);
  text_add(&text, after);
  return text.bytes;
}

static void floods_are_cut_short(void **state) {
  (void)state;
  assert_int_equal(error_count(run_netc(repeated("", "$\n", 1000, ""), "--check").messages), 20);
  static const char *const openers[] = {"(", "-", "1 ** "};
  for (int i = 0; i < COUNT_OF(openers); i++) {
    const char *messages = run_netc(repeated("n = ", openers[i], 100000, "1"), "--check").messages;
    assert_contains(messages, "nested syntax");
    assert_int_equal(error_count(messages), 1);
  }
}

static void a_long_chain_is_not_nesting(void **state) {
  (void)state;
  const char *source =
      repeated("net m(x: f32[1]) { return x", " + x |> relu() |> identity()", 1, "");
  assert_int_equal(test_graph(repeated(source, "\n|> relu()", 5000, "}"), false)->nodes.count,
                   5004);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_syntax_error_is_reported_once),
      cmocka_unit_test(floods_are_cut_short),
      cmocka_unit_test(a_long_chain_is_not_nesting),
  };
  return run_rows(error_is_reported, syntax_errors) + run_rows(error_is_reported, meaning_errors) +
         run_rows(error_is_reported, symbol_errors) + run_rows(error_is_reported, limit_errors) +
         cmocka_run_group_tests(tests, NULL, NULL);
}
