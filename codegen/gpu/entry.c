// Each thread has a frame and a table of arguments of its own, as on a CPU. Inlining the kernel
// turns both into registers. What the frame holds at the end goes to the launch's frame.
#include "codegen/gpu/gpu.h"
#include "plan/gpu.h"
#include "runtime/backend/kernel.h"

static Val special_register(Emitter *e, const char *name) {
  const char *intrinsic = string_format(e->arena, "llvm.nvvm.read.ptx.sreg.%s", name);
  return emit_convert(e, emit_call(e, intrinsic, emit_type(e, DTYPE_U32, 1), NULL, 0), DTYPE_U32,
                      DTYPE_I64);
}

static Val shared_field(Emitter *e, size_t offset) {
  return emit_address(e, DTYPE_U8, LLVMGetParam(e->function, GPU_FRAME),
                      index_const(e, (int64_t)offset));
}

static Val own_field(Emitter *e, size_t offset) {
  return emit_load(e, DTYPE_I64, 1, emit_frame_address(e, offset));
}

static void report_frame(Emitter *e) {
  static const size_t fault_fields[] = {offsetof(KernelFrame, faulted),
                                        offsetof(KernelFrame, fault_index),
                                        offsetof(KernelFrame, fault_size)};
  for (size_t i = 0; i < COUNTERS; i++) {
    size_t offset = offsetof(KernelFrame, counts) + i * sizeof(int64_t);
    Val count = own_field(e, offset);
    Branch counted = branch_begin(e, LLVMBuildIsNotNull(e->builder, count, ""), NULL, 0);
    LLVMBuildAtomicRMW(e->builder, LLVMAtomicRMWBinOpAdd, shared_field(e, offset), count,
                       LLVMAtomicOrderingMonotonic, false);
    branch_end(e, &counted);
  }
  Branch faulted =
      branch_begin(e, LLVMBuildIsNotNull(e->builder, own_field(e, fault_fields[0]), ""), NULL, 0);
  for (int i = 0; i < COUNT_OF(fault_fields); i++) {
    emit_store(e, own_field(e, fault_fields[i]), shared_field(e, fault_fields[i]));
  }
  branch_end(e, &faulted);
}

void emit_gpu_entry(Emitter *e, const Kernel *kernel, Val function, const char *name) {
  int count = GPU_FIRST_ARGUMENT + kernel->argument_count;
  LLVMTypeRef *types = NEW_ARRAY(e->arena, LLVMTypeRef, count);
  for (int i = 0; i < count; i++) {
    types[i] = LLVMPointerTypeInContext(e->context, 0);
  }
  LLVMSetValueName2(function, "", 0);
  LLVMSetLinkage(function, LLVMInternalLinkage);
  function_begin(
      e, name, LLVMFunctionType(LLVMVoidTypeInContext(e->context), types, (unsigned)count, false));
  LLVMSetFunctionCallConv(e->function, LLVMPTXKernelCallConv);

  Val arguments = emit_local_array(e, DTYPE_U64, kernel->argument_count);
  for (int i = 0; i < kernel->argument_count; i++) {
    emit_store(e, LLVMGetParam(e->function, GPU_FIRST_ARGUMENT + i),
               emit_address(e, DTYPE_U64, arguments, index_const(e, i)));
  }
  Val thread = index_add(e, index_times(e, special_register(e, "ctaid.x"), GPU_BLOCK_THREADS),
                         special_register(e, "tid.x"));
  e->frame = emit_local_array(e, DTYPE_U8, sizeof(KernelFrame));
  LLVMBuildMemSet(e->builder, e->frame, emit_integer(e, DTYPE_U8, 1, 0),
                  index_const(e, sizeof(KernelFrame)), 1);
  Val scratch = emit_address(e, DTYPE_U8, LLVMGetParam(e->function, GPU_SCRATCH),
                             index_times(e, thread, kernel->scratch_bytes));
  emit_store(e, scratch, emit_frame_address(e, offsetof(KernelFrame, scratch)));

  // The last block may have threads to spare.
  int64_t threads = gpu_thread_count(kernel);
  Val end = index_const(e, kernel->task_count);
  Loop task = loop_begin(e, "task", emit_select(e, index_within(e, thread, threads), thread, end),
                         end, threads, NULL, 0);
  Val call[] = {arguments, task.index, index_plus(e, task.index, 1), e->frame};
  LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, call, COUNT_OF(call), "");
  loop_end(e, &task);
  report_frame(e);
  LLVMBuildRetVoid(e->builder);
}
