#include "codegen/cpu/long_sum.h"

Val long_sum_begin(Emitter *e, int lanes) {
  Val total = emit_local_array(e, DTYPE_F64, lanes);
  emit_store(e, emit_real(e, DTYPE_F64, lanes, 0), total);
  return total;
}

static Val sum_so_far(Emitter *e, Val total, Val running) {
  Val parts[] = {emit_load(e, DTYPE_F64, emit_lanes(running), total),
                 emit_convert(e, running, DTYPE_F32, DTYPE_F64)};
  return emit_scalar(e, SCALAR_ADD, DTYPE_F64, parts);
}

Val long_sum_end_block(Emitter *e, Val total, Val running) {
  emit_store(e, sum_so_far(e, total, running), total);
  return emit_real(e, DTYPE_F32, emit_lanes(running), 0);
}

Val long_sum_end(Emitter *e, Val total, Val running) {
  return emit_convert(e, sum_so_far(e, total, running), DTYPE_F64, DTYPE_F32);
}
