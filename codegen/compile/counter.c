// Reads LLVM IR and knows nothing of ops or formulas. Each basic block adds the FLOPs of its
// instructions to a local counter, and a return adds the counter to the frame. Whatever is not
// listed here is refused, so that nothing is ever counted as zero by accident.
#include "codegen/compile/counter.h"

#include "codegen/compile/unit.h"

#include <string.h>

enum { UNKNOWN = -1 };

typedef struct {
  const char *name;
  int per_lane, extra; // By the lanes of the last argument.
} Callee;

// An intrinsic's name is followed by its types, and a function's by "f" for floats.
static const Callee callees[] = {
    {"llvm.fmuladd", 2, 0},
    {"llvm.fma", 2, 0},
    {"llvm.sqrt", 1, 0},
    {"llvm.fabs", 1, 0},
    {"llvm.copysign", 1, 0},
    {"llvm.floor", 1, 0},
    {"llvm.ceil", 1, 0},
    {"llvm.trunc", 1, 0},
    {"llvm.rint", 1, 0},
    {"llvm.nearbyint", 1, 0},
    {"llvm.roundeven", 1, 0},
    {"llvm.maxnum", 1, 0},
    {"llvm.minnum", 1, 0},
    {"llvm.vector.reduce.fadd", 1, 0},
    {"llvm.vector.reduce.fmax", 1, -1},
    {"llvm.vector.reduce.fmin", 1, -1},
    {"fmod", 1, 0},
    {"pow", 1, 0},
    {"exp", 1, 0},
    {"expm1", 1, 0},
    {"log", 1, 0},
    {"log1p", 1, 0},
    {"tanh", 1, 0},
    {"erf", 1, 0},
    {"sin", 1, 0},
    {"cos", 1, 0},
    {"atan", 1, 0},
    {"llvm.fptosi.sat", 0, 0},
    {"llvm.fptoui.sat", 0, 0},
    {"llvm.smax", 0, 0},
    {"llvm.smin", 0, 0},
    {"llvm.umax", 0, 0},
    {"llvm.umin", 0, 0},
    {"llvm.vector.reduce.or", 0, 0},
    {"llvm.masked.load", 0, 0},
    {"llvm.masked.store", 0, 0},
    {"llvm.memcpy", 0, 0},
    {"llvm.memset", 0, 0},
    {"llvm.prefetch", 0, 0},
    {"llvm.expect", 0, 0},
};

static int call_flops(Val call) {
  size_t length = 0;
  const char *name = LLVMGetValueName2(LLVMGetCalledValue(call), &length);
  for (int i = 0; i < COUNT_OF(callees); i++) {
    if (!string_starts_with(name, callees[i].name)) {
      continue;
    }
    const char *rest = name + strlen(callees[i].name);
    if (*rest == '\0' || *rest == '.' || string_equal(rest, "f")) {
      Val last = LLVMGetOperand(call, LLVMGetNumArgOperands(call) - 1);
      return callees[i].per_lane * emit_lanes(last) + callees[i].extra;
    }
  }
  return UNKNOWN;
}

static int instruction_flops(Val instruction) {
  if (LLVMIsACastInst(instruction) || LLVMIsABranchInst(instruction)) {
    return 0;
  }
  switch (LLVMGetInstructionOpcode(instruction)) {
  case LLVMFAdd:
  case LLVMFSub:
  case LLVMFMul:
  case LLVMFDiv:
  case LLVMFRem:
  case LLVMFNeg:
    return emit_lanes(instruction);
  case LLVMFCmp: {
    // Asking whether a value is NaN does not compare its size with anything.
    LLVMRealPredicate predicate = LLVMGetFCmpPredicate(instruction);
    return predicate == LLVMRealUNO || predicate == LLVMRealORD ? 0 : emit_lanes(instruction);
  }
  case LLVMCall:
    return call_flops(instruction);
  case LLVMAdd:
  case LLVMSub:
  case LLVMMul:
  case LLVMUDiv:
  case LLVMSDiv:
  case LLVMURem:
  case LLVMSRem:
  case LLVMShl:
  case LLVMLShr:
  case LLVMAShr:
  case LLVMAnd:
  case LLVMOr:
  case LLVMXor:
  case LLVMICmp:
  case LLVMAlloca:
  case LLVMLoad:
  case LLVMStore:
  case LLVMGetElementPtr:
  case LLVMPHI:
  case LLVMSelect:
  case LLVMExtractElement:
  case LLVMInsertElement:
  case LLVMShuffleVector:
  case LLVMFreeze:
  case LLVMFence:
  case LLVMSwitch:
  case LLVMRet:
    return 0;
  default:
    return UNKNOWN;
  }
}

static void add_to(Emitter *e, Val counter, Val amount) {
  emit_store(e, index_add(e, emit_load(e, DTYPE_I64, 1, counter), amount), counter);
}

static const char *instruction_text(Arena *arena, Val instruction) {
  const char *text = llvm_message(arena, LLVMPrintValueToString(instruction));
  return text + strspn(text, " ");
}

const char *count_flops(Emitter *e, Val function) {
  e->frame = LLVMGetLastParam(function);
  LLVMPositionBuilderBefore(e->builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)));
  Val counter = LLVMBuildAlloca(e->builder, emit_type(e, DTYPE_I64, 1), "flops");
  LLVMBuildStore(e->builder, index_const(e, 0), counter);
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
       block = LLVMGetNextBasicBlock(block)) {
    int64_t flops = 0;
    for (Val at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at)) {
      int cost = instruction_flops(at);
      if (cost == UNKNOWN) {
        return instruction_text(e->arena, at);
      }
      flops += cost;
    }
    Val last = LLVMGetBasicBlockTerminator(block);
    LLVMPositionBuilderBefore(e->builder, last);
    if (flops > 0) {
      add_to(e, counter, index_const(e, flops));
    }
    if (LLVMGetInstructionOpcode(last) == LLVMRet) {
      add_to(e, emit_frame_address(e, offsetof(KernelFrame, flops)),
             emit_load(e, DTYPE_I64, 1, counter));
    }
  }
  return NULL;
}
