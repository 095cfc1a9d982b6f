// Sums and extremes of random formulas, against going through every integer.
#include "ir/sizes/series.h"
#include "tests/harness.h"

// The same draws give the same formula, be `x` a symbol or a number.
static Size draw(Calc *calc, uint64_t *random, Size x, int depth) {
  int kind = depth == 0 ? random_below(random, 2) : random_below(random, 9);
  if (kind < 2) {
    return kind == 0 ? x : size_of(random_below(random, 300) - 20);
  }
  Size a = draw(calc, random, x, depth - 1);
  if (kind < 4) {
    return (kind == 2 ? size_div : size_mod)(calc, a, size_of(1 + random_below(random, 70)));
  }
  Size (*const operations[])(Calc *, Size, Size) = {size_add, size_sub, size_mul, size_min,
                                                    size_max};
  return operations[kind - 4](calc, a, draw(calc, random, x, depth - 1));
}

static void random_formulas_agree_with_brute_force(void **state) {
  (void)state;
  enum { FORMULAS = 1500, DEPTH = 4 };
  for (uint64_t seed = 1; seed <= FORMULAS; seed++) {
    Calc calc = {.arena = arena_child(test_arena())};
    uint64_t random = seed;
    Stretch stretch = {1 + random_below(&random, 50), 1 + random_below(&random, 900)};
    uint64_t start = random;
    Size formula = draw(&calc, &random, size_symbol(&calc, "x", stretch.first), DEPTH);
    Wide sum = 0, least = WIDE_MAX, most = -WIDE_MAX;
    for (int64_t x = stretch.first; x < stretch.first + stretch.count; x++) {
      random = start;
      Wide value = draw(&calc, &random, size_of(x), DEPTH).value;
      sum += value;
      least = value < least ? value : least;
      most = value > most ? value : most;
    }
    Extremes extremes = size_extremes_over(&calc, formula, stretch);
    if (size_sum_over(&calc, formula, stretch) != sum || extremes.least != least ||
        extremes.most != most ||
        size_substitute(&calc, formula, size_of(extremes.most_at)).value != most) {
      fail_msg("%s over %lld from %lld", size_text(calc.arena, formula), (long long)stretch.count,
               (long long)stretch.first);
    }
    arena_free(calc.arena);
  }
}

// With q = 10^9 whole periods of 8192, the quotients add up to 8192 × q × (q − 1) / 2.
static void a_long_stretch_needs_no_brute_force(void **state) {
  (void)state;
  Calc calc = {.arena = test_arena()};
  Size x = size_symbol(&calc, "x", 0);
  Wide periods = 1000000000, count = 8192 * periods;
  Stretch all = {0, (int64_t)count};
  assert_true(size_sum_over(&calc, size_div(&calc, x, size_of(8192)), all) ==
              count * (periods - 1) / 2);
  // 0 + 1 + … + 99, and then 100 each time
  assert_true(size_sum_over(&calc, size_min(&calc, x, size_of(100)), all) ==
              4950 + 100 * (count - 100));
}

// The values are Python's, of the formula that is printed.
static void a_decay_is_exact(void **state) {
  (void)state;
  Calc calc = {.arena = test_arena()};
  Size formula =
      size_decayed(&calc, size_of(3758096384), size_of(248), 256, size_symbol(&calc, "n", 1));
  assert_string_equal(size_text(calc.arena, formula), "(3758096384*31**n//32**n)");
  static const int64_t cases[][2] = {{0, 3758096384},  {1, 3640655872},  {5, 3206464912},
                                     {19, 2055845667}, {20, 1991600490}, {64, 492626428},
                                     {500, 479},       {700, 0},         {1000000, 0}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    assert_int_equal(size_substitute(&calc, formula, size_of(cases[i][0])).value, cases[i][1]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_formulas_agree_with_brute_force),
      cmocka_unit_test(a_long_stretch_needs_no_brute_force),
      cmocka_unit_test(a_decay_is_exact),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
