#include "tests/harness.h"

#include "ir/sizes/polynomial.h"
#include "ir/tensor.h"
#include "runtime/values/random.h"

#include <math.h>

static Calc new_calc(bool show_working) {
  return (Calc){test_arena(), show_working, 10000};
}

static void assert_formula(Size size, const char *text) {
  assert_string_equal(size_text(test_arena(), size), text);
}

static void formulas_are_simplified(void **state) {
  (void)state;
  Calc calc = new_calc(false), *c = &calc;
  Size n = size_symbol(c, "n", 224), b = size_symbol(c, "b", 2);
  assert_formula(size_mul(c, size_plus(c, n, 1), size_plus(c, n, -1)), "n**2 - 1");
  assert_formula(size_div(c, size_mul(c, size_times(c, 6, n), b), size_times(c, 3, b)), "2*n");
  assert_formula(size_mod(c, size_plus(c, size_times(c, 8, n), 3), size_of(4)), "3");
  assert_formula(size_min(c, size_plus(c, n, 3), n), "n");
  assert_formula(size_max(c, n, size_of(1)), "n");
  assert_formula(size_min(c, size_of(512), n), "min(n, 512)");
  assert_formula(size_sub(c, size_of(0), size_div(c, n, size_of(2))), "-(n//2)");
  Size side = n;
  for (int i = 0; i < 5; i++) { // A 3×3 convolution with stride 2 and padding 1.
    side = size_plus(c, size_div(c, size_plus(c, side, -1), size_of(2)), 1);
  }
  assert_formula(side, "(n + 31)//32");
  assert_formula(size_times(c, 3, size_mul(c, side, side)), "3*((n + 31)//32)**2");
  assert_string_equal(size_some_symbol(side), "n");
}

static void working_shows_the_numbers(void **state) {
  (void)state;
  Calc calc = new_calc(true), *c = &calc;
  Size size = size_times(c, 2, size_mul(c, size_of(1), size_plus(c, size_of(9), -1)));
  assert_string_equal(size_working_text(c->arena, size), "2 × (9 − 1)");
  assert_string_equal(size_working_text(c->arena, size_ceil_div(c, size, size_of(3))),
                      "⌈2 × (9 − 1) / 3⌉");
  assert_formula(size, "16");
}

static void endless_growth_is_an_overflow(void **state) {
  (void)state;
  Calc calc = new_calc(false), *c = &calc;
  Size power = size_add(c, size_symbol(c, "a", 1), size_symbol(c, "b", 0));
  for (int i = 0; i < 40; i++) {
    power = size_mul(c, power, power);
  }
  assert_true(size_overflowed(power));
}

static Wide evaluate(const Polynomial *p, int a, int b) {
  Wide sum = 0;
  for (int t = 0; t < p->count; t++) {
    Wide product = p->terms[t].coefficient;
    for (int i = 0; i < p->terms[t].degree; i++) {
      const Atom *atom = p->terms[t].atoms[i];
      Wide x = atom->left ? evaluate(atom->left, a, b) : atom->text[0] == 'a' ? a : b;
      Wide y = atom->right ? evaluate(atom->right, a, b) : x;
      bool take_x = (x < y) == (atom->kind == ATOM_MIN);
      product = wide_mul(product, atom->kind == ATOM_FLOOR_DIV ? wide_div(x, y) : take_x ? x : y);
    }
    sum = wide_add(sum, product);
  }
  return sum;
}

static Size random_expression(Calc *c, Random *random, int depth, Size a, Size b) {
  static Size (*const operations[])(Calc *, Size, Size) = {
      size_add, size_sub, size_mul, size_min, size_max, size_div, size_ceil_div, size_mod};
  uint64_t draw = random_next(random);
  if (depth == 0) {
    return draw % 4 == 0 ? a : draw % 4 == 1 ? b : size_of((int)(draw >> 8 & 15) - 4);
  }
  Size left = random_expression(c, random, depth - 1, a, b);
  Size divisor = draw >> 8 & 3 ? size_of(1 + (draw >> 16) % 8) : a;
  return operations[draw % 8](
      c, left, draw % 8 >= 5 ? divisor : random_expression(c, random, depth - 1, a, b));
}

// The same expression on plain integers is the reference.
static void simplified_formulas_hold_at_other_settings(void **state) {
  (void)state;
  for (uint64_t seed = 0; seed < 3000; seed++) {
    Calc calc = {.arena = arena_child(test_arena())}, *c = &calc;
    Size formula =
        random_expression(c, &(Random){seed}, 4, size_symbol(c, "a", 5), size_symbol(c, "b", 0));
    for (int a = 1; a < 40; a += a) {
      for (int b = 0; b < 20; b += b + 1) {
        Wide expected = random_expression(c, &(Random){seed}, 4, size_of(a), size_of(b)).value;
        if ((formula.polynomial ? evaluate(formula.polynomial, a, b) : formula.value) != expected) {
          fail_msg("%s is not %d at a=%d, b=%d", size_text(c->arena, formula), (int)expected, a, b);
        }
      }
    }
    arena_free(c->arena);
  }
}

static void every_half_survives_a_round_trip(void **state) {
  (void)state;
  for (uint32_t bits = 0; bits < 0x10000; bits++) {
    uint16_t half = (uint16_t)bits, again;
    int exponent = half >> 10 & 31;
    double by_definition =
        ldexp((half & 1023) + (exponent ? 1024 : 0), (exponent ? exponent : 1) - 25);
    double value = element_as_real(DTYPE_F16, &half, 0);
    element_set_real(DTYPE_F16, &again, 0, value);
    assert_true(exponent == 31 ? !isfinite(value) : fabs(value) == by_definition);
    assert_true(again == half || isnan(value));
  }
}

static void conversions_round_and_saturate(void **state) {
  (void)state;
  uint16_t narrow;
  element_set_real(DTYPE_F16, &narrow, 0, 2049); // Halfway, so to the even neighbour.
  assert_true(element_as_real(DTYPE_F16, &narrow, 0) == 2048);
  element_set_real(DTYPE_BF16, &narrow, 0, 3.14159);
  assert_int_equal(narrow, 0x4049);
  int8_t bytes[4];
  elements_convert(DTYPE_F32, (float[]){-1e9F, -2.9F, NAN, 200}, DTYPE_I8, bytes, 4);
  assert_memory_equal(bytes, ((int8_t[]){-128, -2, 0, 127}), 4);
  uint8_t nibbles = 0;
  elements_convert(DTYPE_I8, (int8_t[]){-3, 7}, DTYPE_I4, &nibbles, 2);
  assert_int_equal(nibbles, 0x7d);
  assert_int_equal(element_as_integer(DTYPE_I4, &nibbles, 0), -3);
  // As torch.promote_types gives them.
  assert_int_equal(dtype_promote(DTYPE_U8, DTYPE_I8), DTYPE_I16);
  assert_int_equal(dtype_promote(DTYPE_BF16, DTYPE_F16), DTYPE_F32);
  assert_int_equal(dtype_promote(DTYPE_I64, DTYPE_F16), DTYPE_F16);
  assert_int_equal(dtype_promote(DTYPE_BOOL, DTYPE_U8), DTYPE_U8);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(formulas_are_simplified),
      cmocka_unit_test(working_shows_the_numbers),
      cmocka_unit_test(endless_growth_is_an_overflow),
      cmocka_unit_test(simplified_formulas_hold_at_other_settings),
      cmocka_unit_test(every_half_survives_a_round_trip),
      cmocka_unit_test(conversions_round_and_saturate),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
