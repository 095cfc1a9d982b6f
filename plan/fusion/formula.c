// Facts about the terms of a formula.
#include "plan/fusion/formula.h"

#include <math.h>

int term_weight(const Term *term) {
  if (term->kind != TERM_SCALAR) {
    return term->kind == TERM_NUMBER ? 0 : 1;
  }
  switch (term->scalar) {
  case SCALAR_DIV:
  case SCALAR_SQRT:
    return 5;
  case SCALAR_EXP:
  case SCALAR_TANH:
  case SCALAR_ERF:
    return 16;
  case SCALAR_EXPM1:
  case SCALAR_LOG:
  case SCALAR_LOG1P:
  case SCALAR_SIN:
  case SCALAR_COS:
    return 28;
  case SCALAR_POW:
  case SCALAR_REM:
  case SCALAR_ATAN:
    return 200; // A call for each lane.
  default:
    return 1;
  }
}

int formula_weight(const Formula *formula) {
  int weight = 0;
  for (int i = 0; i < formula->term_count; i++) {
    weight += term_weight(&formula->terms[i]);
  }
  return weight;
}

int term_arity(const Term *term) {
  if (term->kind != TERM_SCALAR) {
    return term->kind == TERM_REDUCTION ? 1 : 0;
  }
  if (term->scalar == SCALAR_SELECT) {
    return 3;
  }
  bool unary = term->scalar == SCALAR_CAST || term->scalar == SCALAR_NOT ||
               (term->scalar >= SCALAR_NEG && term->scalar <= SCALAR_ATAN);
  return unary ? 1 : 2;
}

Term term_number(DType dtype, double number) {
  Term term = {.kind = TERM_NUMBER, .dtype = dtype};
  if (dtype_is_float(dtype)) {
    term.real = number;
  } else {
    term.integer = dtype == DTYPE_BOOL ? number > 0 : dtype_saturate(dtype, number);
  }
  return term;
}

Term reduction_identity(const Term *reduction) {
  static const double identities[SCALAR_COUNT] = {
      [SCALAR_MUL] = 1, [SCALAR_MAX] = -INFINITY, [SCALAR_MIN] = INFINITY};
  return term_number(reduction->dtype, identities[reduction->scalar]);
}
