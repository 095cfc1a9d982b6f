// The table that the plug-in exports.
#include "codegen/compile/unit.h"

#include <llvm-c/Target.h>

// LLVM's registry is not safe to fill from two threads, so that happens as the plug-in loads.
__attribute__((constructor)) static void register_targets(void) {
  LLVMInitializeAllTargetInfos();
  LLVMInitializeAllTargets();
  LLVMInitializeAllTargetMCs();
  LLVMInitializeAllAsmPrinters();
}

static const char *host_cpu(Arena *arena) {
  return llvm_message(arena, LLVMGetHostCPUName());
}

static bool print_code(Arena *arena, const CodeRequest *request, CodeForm form, Text *out,
                       Diags *diags) {
  Unit *unit = unit_new(arena, request, false, diags);
  if (!unit) {
    return false;
  }
  for (int i = 0; i < request->kernel_count; i++) {
    if (!unit_add_kernel(unit, request, i)) {
      return false;
    }
  }
  if (!unit_optimize(unit)) {
    return false;
  }
  if (form == CODE_LLVM) {
    text_add(out, llvm_message(arena, LLVMPrintModuleToString(unit->emitter.module)));
    return true;
  }
  Bytes assembly;
  if (!unit_output(unit, LLVMAssemblyFile, &assembly)) {
    return false;
  }
  text_add_bytes(out, assembly.data, assembly.size);
  return true;
}

__attribute__((visibility("default"))) const Backend netc_backend = {
    .plan_size = sizeof(Plan),
    .host_cpu = host_cpu,
    .compile = jit_compile,
    .release_memory = release_memory,
    .print = print_code,
    .object = standalone_object,
};
