// Tables are literals.
#include "ir/ops/tables.h"

#include "ir/sources.h"

bool require_table_room(Builder *b, Wide entries) {
  b->failed = b->failed || !limit_check(b->limits, LIMIT_LIST_LENGTH, entries, b->diags, b->span);
  return !b->failed;
}

Value *index_table(Builder *b, Shape shape, const int64_t *entries) {
  return ir_literal(b, (Tensor){type_of(DTYPE_I64, shape_copy(b->arena, shape)), entries});
}

Value *real_table(Builder *b, DType dtype, Shape shape, const double *entries) {
  int64_t count = shape_element_count(shape);
  void *data = arena_alloc(b->arena, (size_t)count, dtype_bytes(dtype_widened(dtype)));
  elements_convert(DTYPE_F64, entries, dtype, data, count);
  return ir_literal(b, (Tensor){type_of(dtype, shape_copy(b->arena, shape)), data});
}
