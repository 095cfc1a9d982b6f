// Hands each fused kernel to its generator.
#include "codegen/cpu/fused.h"

#include "plan/cpu/kinds.h"

void emit_fused_kernel(Emitter *e, const Kernel *kernel) {
  switch ((FusedKind)kernel->kind) {
  case FUSED_NEST:
    emit_nest(e, kernel->spec);
    break;
  case FUSED_ATTENTION:
    emit_attention(e, kernel->spec);
    break;
  }
}
