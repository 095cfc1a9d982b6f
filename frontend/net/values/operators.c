// Arithmetic, with Python's meaning: on integers exactly, on reals, on lists and strings, and on
// tensors, where each operator is an op.
#include "frontend/net/evaluator.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/products.h"

#include <math.h>
#include <string.h>

static const struct {
  const char *sign;
  const OpDef *op;
} operators[OPERATOR_COUNT] = {
    [OPERATOR_ADD] = {"+", &op_add},
    [OPERATOR_SUB] = {"-", &op_sub},
    [OPERATOR_MUL] = {"*", &op_mul},
    [OPERATOR_DIV] = {"/", &op_div},
    [OPERATOR_FLOOR_DIV] = {"//", &op_floor_div},
    [OPERATOR_MOD] = {"%", &op_mod},
    [OPERATOR_POW] = {"**", &op_pow},
    [OPERATOR_MATMUL] = {"@", &op_matmul},
    [OPERATOR_EQUAL] = {"==", &op_equal},
    [OPERATOR_NOT_EQUAL] = {"!=", &op_not_equal},
    [OPERATOR_LESS] = {"<", &op_less},
    [OPERATOR_LESS_EQUAL] = {"<=", &op_less_equal},
    [OPERATOR_GREATER] = {">", &op_greater},
    [OPERATOR_GREATER_EQUAL] = {">=", &op_greater_equal},
    [OPERATOR_IN] = {"in", NULL},
    [OPERATOR_NOT_IN] = {"not in", NULL},
};

const char *operator_sign(Operator op) {
  return operators[op].sign;
}

static Datum real_arithmetic(Evaluator *ev, Operator op, Datum left, Datum right, Span span) {
  double a = datum_as_real(left);
  double b = datum_as_real(right);
  double result;
  if (op == OPERATOR_FLOOR_DIV || op == OPERATOR_MOD) {
    double rest = fmod(a, b);
    rest += rest != 0 && (rest < 0) != (b < 0) ? b : 0;
    result = op == OPERATOR_MOD ? rest : round((a - rest) / b);
    ev->steps += 16;
  } else if (op == OPERATOR_POW) {
    result = pow(a, b);
    if (isnan(result) || (a == 0 && b < 0)) {
      return fail(ev, span, "%g ** %g is not a real number", a, b);
    }
  } else {
    result = op == OPERATOR_ADD   ? a + b
             : op == OPERATOR_SUB ? a - b
             : op == OPERATOR_MUL ? a * b
                                  : a / b;
  }
  return real_from(ev, result, left, right);
}

static Datum integer_power(Evaluator *ev, Datum base, Datum power, Span span) {
  Calc *calc = ev->work->builder.calc;
  int64_t exponent = power.integer;
  if (power.kind == DATUM_SIZE && !to_integer(ev, power, "the exponent", span, &exponent)) {
    return FAILED;
  }
  if (exponent < 0) {
    return real_arithmetic(ev, OPERATOR_POW, base, power, span);
  }
  Size result = size_of(1);
  for (Size square = datum_size(base); exponent > 0; exponent /= 2) {
    result = exponent % 2 ? size_mul(calc, result, square) : result;
    square = exponent > 1 ? size_mul(calc, square, square) : square;
    ev->steps += 2;
  }
  return new_size(ev, result, span);
}

static Datum integer_arithmetic(Evaluator *ev, Operator op, Datum left, Datum right, Span span) {
  Calc *calc = ev->work->builder.calc;
  Size a = datum_size(left);
  Size b = datum_size(right);
  switch (op) {
  case OPERATOR_ADD:
    return new_size(ev, size_add(calc, a, b), span);
  case OPERATOR_SUB:
    return new_size(ev, size_sub(calc, a, b), span);
  case OPERATOR_MUL:
    return new_size(ev, size_mul(calc, a, b), span);
  case OPERATOR_FLOOR_DIV:
    return new_size(ev, size_div(calc, a, b), span);
  case OPERATOR_MOD:
    return new_size(ev, size_mod(calc, a, b), span);
  case OPERATOR_POW:
    return integer_power(ev, left, right, span);
  default:
    // A formula that divides evenly at every setting stays a formula.
    return size_is_symbolic(a) && size_is(size_mod(calc, a, b), 0)
               ? new_size(ev, size_div(calc, a, b), span)
               : real_arithmetic(ev, op, left, right, span);
  }
}

static Datum arithmetic(Evaluator *ev, Operator op, Datum left, Datum right, Span span) {
  bool divides = op == OPERATOR_DIV || op == OPERATOR_FLOOR_DIV || op == OPERATOR_MOD;
  if (divides && datum_as_real(right) == 0) {
    return fail(ev, span, "division by zero: %s %s 0", datum_describe(ev->arena, left),
                operators[op].sign);
  }
  return datum_is_integer(left) && datum_is_integer(right)
             ? integer_arithmetic(ev, op, left, right, span)
             : real_arithmetic(ev, op, left, right, span);
}

static bool is_sequence(Datum datum) {
  return datum.kind == DATUM_LIST || datum.kind == DATUM_STRING;
}

// `first` repeated, and then `second`: both lists, or both strings.
static Datum join(Evaluator *ev, Datum first, int64_t times, Datum second, Span span) {
  Wide count = (Wide)first.count * times + second.count;
  bool is_list = first.kind == DATUM_LIST;
  Datum result = is_list ? datum_list(new_items(ev, count, span), (int)count)
                         : new_string(ev, NULL, count, span);
  char *bytes = is_list ? (char *)result.items : (char *)result.string;
  if (!bytes) {
    return FAILED;
  }
  size_t item_size = is_list ? sizeof(Datum) : 1;
  size_t repeated = (size_t)(count - second.count) * item_size;
  size_t done = repeated ? (size_t)first.count * item_size : 0;
  if (done > 0) { // The items of an empty list may be null.
    memcpy(bytes, is_list ? (const void *)first.items : first.string, done);
  }
  for (; done < repeated; done *= 2) {
    memcpy(bytes + done, bytes, done < repeated - done ? done : repeated - done);
  }
  if (second.count > 0) {
    memcpy(bytes + repeated, is_list ? (const void *)second.items : second.string,
           (size_t)second.count * item_size);
  }
  return result;
}

static Datum repeat(Evaluator *ev, Datum sequence, Datum count, Span span) {
  int64_t times = count.integer;
  if (count.kind != DATUM_BOOL && !to_integer(ev, count, "the number of repeats", span, &times)) {
    return FAILED;
  }
  Datum empty = sequence;
  empty.count = 0;
  return join(ev, sequence, times > 0 ? times : 0, empty, span);
}

static bool can_be_operand(Datum datum) {
  return datum.kind == DATUM_TENSOR || datum_is_number(datum);
}

Datum small_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result;
  switch (op) {
  case OPERATOR_ADD:
    return __builtin_add_overflow(a, b, &result) ? FAILED : datum_integer(result);
  case OPERATOR_SUB:
    return __builtin_sub_overflow(a, b, &result) ? FAILED : datum_integer(result);
  case OPERATOR_MUL:
    return __builtin_mul_overflow(a, b, &result) ? FAILED : datum_integer(result);
  case OPERATOR_EQUAL:
  case OPERATOR_NOT_EQUAL:
    return datum_bool((a == b) == (op == OPERATOR_EQUAL));
  case OPERATOR_LESS:
  case OPERATOR_GREATER_EQUAL:
    return datum_bool((a < b) == (op == OPERATOR_LESS));
  case OPERATOR_GREATER:
  case OPERATOR_LESS_EQUAL:
    return datum_bool((a > b) == (op == OPERATOR_GREATER));
  default:
    return FAILED;
  }
}

Datum apply_operator(Evaluator *ev, Operator op, Datum left, Datum right, Span span) {
  ev->steps += 3;
  bool has_tensor = left.kind == DATUM_TENSOR || right.kind == DATUM_TENSOR;
  if (has_tensor && operators[op].op && can_be_operand(left) && can_be_operand(right)) {
    return add_numbered_node(ev, operators[op].op, NULL, (Datum[]){left, right}, 2, span);
  }
  if (operator_compares(op)) {
    return compare(ev, op, left, right, span);
  }
  if (datum_is_number(left) && datum_is_number(right) && op != OPERATOR_MATMUL) {
    return arithmetic(ev, op, left, right, span);
  }
  if (op == OPERATOR_ADD && is_sequence(left) && left.kind == right.kind) {
    return join(ev, left, 1, right, span);
  }
  if (op == OPERATOR_ADD && left.kind == DATUM_RECORD && right.kind == DATUM_RECORD) {
    return record_merge(ev, left, right, span);
  }
  if (op == OPERATOR_MUL && is_sequence(left) && datum_is_number(right)) {
    return repeat(ev, left, right, span);
  }
  if (op == OPERATOR_MUL && datum_is_number(left) && is_sequence(right)) {
    return repeat(ev, right, left, span);
  }
  fail(ev, span, "cannot apply '%s' to %s and %s", operators[op].sign,
       datum_describe(ev->arena, left), datum_describe(ev->arena, right));
  bool has_none = left.kind == DATUM_NONE || right.kind == DATUM_NONE;
  return has_none ? hint(ev, "a def without a 'return' gives none") : FAILED;
}

Datum apply_negation(Evaluator *ev, Datum operand, Span span) {
  if (operand.kind == DATUM_TENSOR) {
    return add_numbered_node(ev, &op_neg, NULL, &operand, 1, span);
  }
  if (!datum_is_number(operand)) {
    return fail(ev, span, "cannot negate %s", datum_describe(ev->arena, operand));
  }
  return arithmetic(ev, OPERATOR_MUL, datum_integer(-1), operand, span);
}
