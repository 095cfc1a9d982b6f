// Copies an image into the middle of zeros.
#include "codegen/cpu/contraction/generators.h"

// Copies `count` floats, or writes zeros if `from` is null.
static void emit_run(Emitter *e, Val from, Val to, int64_t count) {
  int lanes = e->cpu->lanes;
  int64_t rest = count % lanes;
  if (count >= lanes) {
    Loop i = loop_count(e, "vector", count / lanes, NULL, 0);
    emit_store(e, from ? load_vector(e, strides_on(e, from, i.index, lanes)) : zero_vector(e),
               strides_on(e, to, i.index, lanes));
    loop_end(e, &i);
  }
  if (rest > 0) {
    emit_store_first(e, from ? load_vector(e, floats_on(e, from, count - rest)) : zero_vector(e),
                     floats_on(e, to, count - rest), (int)rest);
  }
}

void emit_pad(Emitter *e, const Pad *pad) {
  Val from = emit_argument(e, SLOT_A), to = emit_argument(e, SLOT_RESULT);
  Loop task = loop_over_tasks(e);
  Val inside = emit_integer(e, DTYPE_BOOL, 1, 1);
  Val rest = task.index;
  for (int64_t i = pad->runs.rank - 1; i >= 0; i--) {
    const Axis *axis = &pad->runs.axes[i];
    Val index = index_rem(e, rest, axis->count);
    Val source = index_plus(e, index, -pad->before[i]);
    inside = LLVMBuildAnd(e->builder, inside, index_within(e, source, pad->inside[i]), "");
    from = strides_on(e, from, source, axis->strides[SLOT_A]);
    to = strides_on(e, to, index, axis->strides[SLOT_RESULT]);
    rest = index_div(e, rest, axis->count);
  }
  int64_t end = pad->run_before + pad->run_inside;
  Branch copies = branch_begin(e, inside, NULL, 0);
  emit_run(e, NULL, to, pad->run_before);
  emit_run(e, from, floats_on(e, to, pad->run_before), pad->run_inside);
  emit_run(e, NULL, floats_on(e, to, end), pad->run_length - end);
  branch_else(e, &copies);
  emit_run(e, NULL, to, pad->run_length);
  branch_end(e, &copies);
  loop_end(e, &task);
}
