// Builds the terms of a formula or a loop nest from element-wise nodes.
#include "plan/fusion/terms.h"

#include "ir/ops/elementwise.h"
#include "passes/transform/simplify/simplify.h"

static bool terms_equal(const Term *a, const Term *b) {
  bool same_number = a->integer == b->integer && a->real == b->real &&
                     __builtin_signbit(a->real) == __builtin_signbit(b->real);
  return a->kind == b->kind && a->dtype == b->dtype && a->scalar == b->scalar && same_number &&
         a->arguments[0] == b->arguments[0] && a->arguments[1] == b->arguments[1] &&
         a->arguments[2] == b->arguments[2];
}

int terms_add(Terms list, Term term) {
  for (int i = 0; i < *list.count; i++) {
    if (terms_equal(&list.terms[i], &term)) {
      return i;
    }
  }
  list.terms[*list.count] = term;
  return (*list.count)++;
}

int terms_convert(Terms list, int term, DType dtype) {
  const Term *from = &list.terms[term];
  if (from->dtype == dtype) {
    return term;
  }
  if (from->kind == TERM_NUMBER && dtype_is_float(dtype) && !dtype_is_float(from->dtype)) {
    return terms_add(list, term_number(dtype, (double)from->integer));
  }
  return terms_add(
      list,
      (Term){.kind = TERM_SCALAR, .dtype = dtype, .scalar = SCALAR_CAST, .arguments = {term}});
}

static DType operand_dtype(const Node *node, int index) {
  bool is_condition = node->op->scalar == SCALAR_SELECT && index == 0;
  return is_condition ? DTYPE_BOOL : map_operand_dtype(node);
}

int terms_add_map(Terms list, const Node *node, const int *operands) {
  DType dtype = node_result(node)->type.dtype;
  if (node->op->scalar == SCALAR_CAST) {
    return terms_convert(list, operands[0], dtype);
  }
  Term term = {.kind = TERM_SCALAR, .dtype = dtype, .scalar = node->op->scalar};
  for (int i = 0; i < node->input_count; i++) {
    term.arguments[i] = terms_convert(list, operands[i], operand_dtype(node, i));
  }
  return terms_add(list, term);
}

int terms_of_map(const Node *node) {
  int count = 1;
  for (int i = 0; i < node->input_count; i++) {
    count += node->inputs[i]->type.dtype != operand_dtype(node, i);
  }
  return count;
}

bool value_as_term(const Value *value, Term *term) {
  double number;
  if (!value_is_uniform(value, &number)) {
    return false;
  }
  *term = term_number(value->type.dtype, number);
  return true;
}
