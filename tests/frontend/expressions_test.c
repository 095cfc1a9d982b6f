// Compile-time values. Each expected text is what Python gives for the same expression.
#include "tests/harness.h"

typedef struct {
  const char *name, *expression, *text;
} ValueCase;

static const ValueCase values[] = {
    {"precedence", "[2 + 3 * 2, -2 ** 2, 2 ** 3 ** 2, 20 - 9 - 4, 2 ** -1]",
     "[8, -4, 512, 7, 0.5]"},
    {"division rounds down", "[-7 // 2, -7 % 5, 7 % -3, 7 / 2]", "[-4, 3, -2, 3.5]"},
    {"reals divide as Python's", "[7.5 // 2, -7.5 % 2, 1 // 0.1, 1.5 * 2 - 1]",
     "[3.0, 0.5, 9.0, 2.0]"},
    {"past 64 bits", "[2 ** 64 - 1, 9223372036854775807 + 1, -(2 ** 62) * 4 - 1]",
     "[18446744073709551615, 9223372036854775808, -18446744073709551617]"},
    {"long literal", "100000000000000000000 // 10 ** 19", "10"},
    {"spellings of numbers", "[1_000, .5, 2., 1e-5, 1.25E+2, -inf, 0.1 + 0.2]",
     "[1000, 0.5, 2.0, 1e-05, 125.0, -inf, 0.30000000000000004]"},
    {"bools count", "[true + true, [5, 6][true], [1] * false]", "[2, 6, []]"},
    {"comparisons chain", "[1 < 5 < 4, 9 > 5 >= 5, (1 < 5) < 4, 1 <= 1.0 != 2]",
     "[false, true, true, true]"},
    {"a false link ends a chain", "2 < 1 < 1 // 0", "false"},
    {"logic gives its operand", "[0 or 3, 2 and 4, [] or none, '' and 1 // 0, not 0.0]",
     "[3, 4, none, \"\", true]"},
    {"not is looser than ==", "not 1 == 2 and true", "true"},
    {"choices nest to the right", "1 if false else 2 if none else 3", "3"},
    {"equality is deep",
     "[[1, [2]] == (1.0, [2]), [1] == [1, 2], 1 == '1', relu == relu, none == none]",
     "[true, false, false, true, true]"},
    {"strings order", "['a' < 'b', 'b' <= 'a', 'a' >= 'a']", "[true, false, true]"},
    {"membership", "[2 in [1, 2], 3 not in [1, 2], 'on' in 'conv']", "[true, true, true]"},
    {"lists join and repeat", "[1] + (2, 3) * 2 + 2 * (4,) + [9] * -1 + ()",
     "[1, 2, 3, 2, 3, 4, 4]"},
    {"strings join and repeat", "'ab' * 3 + \"c\"", "abababc"},
    {"slices", "[range(6)[1:-1], range(6)[::-2], range(6)[4:1:-1], range(6)[-99:2], range(6)[5:2]]",
     "[[1, 2, 3, 4], [5, 3, 1], [4, 3, 2], [0, 1], []]"},
    {"strings count characters", "[len('naïve'), 'naïve'[2], 'naïve'[::-1]]",
     "[5, \"ï\", \"evïan\"]"},
    {"interpolation nests", "\"a{'b{1 + 1}'}{{c}}#\\\"\\\\\"", "ab2{c}#\"\\"},
    {"range", "[range(3), range(2, 4), range(11, 2, -3), range(-1)]",
     "[[0, 1, 2], [2, 3], [11, 8, 5], []]"},
    {"enumerate, zip, reversed", "[enumerate([7, 8], 1), zip([1, 2, 3], reversed([4, 5]))]",
     "[[[1, 7], [2, 8]], [[1, 5], [2, 4]]]"},
    {"extremes", "[min(4, 2, 3), max([1, 5.5, 2]), abs(-3), abs(-0.5), sum([1, 2, 3])]",
     "[2, 5.5, 3, 0.5, 6]"},
    {"rounding", "[round(2.5), round(3.5), int(-2.9), ceil(7 / 3), floor(-0.5), int(7)]",
     "[2, 4, -2, 3, -1, 7]"},
    {"functions of reals", "[sqrt(6.25), exp(0), log(1)]", "[2.5, 1.0, 0.0]"},
    {"defaults use earlier arguments", "[pair(3), pair(3, 4), pair(b=1, a=2)]",
     "[[3, 6], [3, 4], [2, 1]]"},
    {"the rest of the arguments", "[rest(1), rest(1, 2, 3)]", "[[], [2, 3]]"},
    {"a pipe binds loosest", "1 + 2 |> pair() |> len()", "2"},
    {"comprehensions",
     "[[a * b for a, b in [[1, 2], [3, 4]]], [[j for j in range(i)] for i in range(4) if i != 2]]",
     "[[2, 12], [[], [0], [0, 1, 2]]]"},
    {"a comprehension's variables are its own", "[[t for t in [1]], t.ndim]", "[[1], 3]"},
    {"strings loop by character", "[[c for c in 'aï'], zip('ab', enumerate('c'))]",
     "[[\"a\", \"ï\"], [[\"a\", [0, \"c\"]]]]"},
    // As Python's dictionaries do, with | for +.
    {"records merge", "(a=1, b=2) + (c=3, a=(d=4,))", "(a=(d=4), b=2, c=3)"},
    {"fields",
     "[(a=1).a, (a=2)['a'], 'a' in (a=1), 'b' in (a=1), len((a=1, b=2)), [k for k in (b=1, a=2)]]",
     "[1, 2, true, false, 2, [\"b\", \"a\"]]"},
    {"records compare", "[(a=1, b=2) == (b=2, a=1), (a=1) == (a=2), (a=1) == (b=1)]",
     "[true, false, false]"},
    {"kinds", "[kind_of(v) for v in [none, 2 ** 70, 1.0, (a=1), t]]",
     "[\"none\", \"int\", \"real\", \"record\", \"tensor\"]"},
    {"recursion", "factorial(20)", "2432902008176640000"},
    {"functions are values", "[pair, len][0](1)", "[1, 2]"},
    {"a variable hides no function", "longest([1, 2, 3])", "3"},
    {"loops unpack and return", "first_over(4)", "1"},
    {"updates", "updated(2)", "2.5"},
    {"whole reals become integers", "counted(6 / 2, 1)", "[3, true]"},
    {"tensors have attributes",
     "[ones([2, 3]).shape, ones([2]).ndim, arange(2).dtype, len(ones([4, 1]))]",
     "[[2, 3], 1, \"i64\", 4]"},
    {"a helper becomes an op", "[sqrt(ones([2])), sum(ones([2, 3]), 1)]", "[f32[2], f32[2]]"},
    {"a list of tensors sums", "sum([ones([2]), ones([3, 1])])", "f32[3, 2]"},
    // As PyTorch promotes.
    {"numbers take the tensor's type", "[u8(2) + 1, u8(2) * 0.5, (u8(2) > 0) + 1]",
     "[u8[2], f32[2], i64[2]]"},
    // As NumPy indexes.
    {"subscripts", "[t[0], t[:, -1], t[..., :2], t[1, ..., ::3], t[:], t[none, :, none]]",
     "[f32[3, 4], f32[2, 4], f32[2, 3, 2], f32[3, 2], f32[2, 3, 4], f32[1, 2, 1, 3, 4]]"},
    {"a tensor as an index", "t[:, arange(2), none, 1:]", "f32[2, 2, 1, 3]"},
};

static const char definitions[] =
    "t = zeros([2, 3, 4])\n"
    "def u8(n) { return cast(ones([n]), 'u8') }\n"
    "def pair(a, b=2 * a) { return a, b }\n"
    "def rest(a, *others) { return others }\n"
    "def factorial(n) { return 1 if n == 0 else n * factorial(n - 1) }\n"
    "def longest(v) { len = len(v); return max(len, len(v)) }\n"
    "def first_over(n) { for i, (a, b) in enumerate([[1, 2], [3, 4]]) { if a + b > n { return i } "
    "} }\n"
    "def updated(n) { n += 3; n *= 3; n -= 4; n //= 2; n /= 2; return n }\n"
    "def counted(n: count, flag: bool, label: string = none) { return n, flag }\n";

static void value_matches(void **state) {
  const ValueCase *row = *state;
  const char *source = string_format(
      test_arena(), "%svalue = %s\nparam text = '{value}'\nnet m(x: f32[1]) { return x }",
      definitions, row->expression);
  assert_string_equal(test_graph(source, false)->settings.items[0].string, row->text);
}

int main(void) {
  return run_rows(value_matches, values);
}
