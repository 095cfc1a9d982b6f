// The counting pass on IR written by hand, so that no generator of ours is involved.
#include "tests/harness.h"

#include "codegen/compile/counter.h"
#include "codegen/compile/unit.h"

#include <llvm-c/IRReader.h>
#include <string.h>

typedef struct {
  const char *name, *body;
  int flops;
  const char *unknown;
} Case;

static const Case cases[] = {
    {"a scalar add", "%r = fadd float %s, %s", 1, NULL},
    {"lanes multiply", "%r = fmul <8 x float> %v, %v\n %q = fneg <8 x float> %r", 16, NULL},
    {"a fused multiply-add is two",
     "%r = call <8 x float> @llvm.fmuladd.v8f32(<8 x float> %v, <8 x float> %v, <8 x float> %v)",
     16, NULL},
    {"a function is one", "%r = call float @expf(float %s)", 1, NULL},
    {"the largest of eight takes seven",
     "%r = call float @llvm.vector.reduce.fmax.v8f32(<8 x float> %v)", 7, NULL},
    {"comparing counts, but selecting, casting and asking for NaN do not",
     "%c = fcmp olt float %s, %s\n %n = fcmp uno float %s, %s\n"
     "%r = select i1 %c, float %s, float %s\n %i = fptosi float %r to i32\n %j = mul i32 %i, %i",
     1, NULL},
    {"an unknown callee", "%r = call float @exp10f(float %s)", 0, "exp10f"},
    {"an unknown instruction", "%r = atomicrmw fadd ptr %frame, float %s monotonic", 0,
     "atomicrmw"},
};

static void dispose_module(void *module) {
  LLVMDisposeModule(module);
}

static void counts(void **state) {
  const Case *row = *state;
  Arena *arena = arena_child(test_arena());
  Cpu cpu = cpu_host();
  Emitter *e = &unit_new(arena, &(CodeRequest){.cpu = &cpu}, true, test_diags())->emitter;
  const char *text = string_format(
      arena,
      "declare float @expf(float)\n declare float @exp10f(float)\n"
      "declare float @llvm.vector.reduce.fmax.v8f32(<8 x float>)\n"
      "declare <8 x float> @llvm.fmuladd.v8f32(<8 x float>, <8 x float>, <8 x float>)\n"
      "define void @f(float %%s, <8 x float> %%v, ptr %%frame) {\n"
      "  br label %%body\n body:\n %s\n ret void\n}",
      row->body);
  LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
  assert_false(LLVMParseIRInContext(e->context, buffer, &e->module, NULL));
  arena_defer(arena, dispose_module, e->module);
  e->function = LLVMGetNamedFunction(e->module, "f");

  const char *unknown = add_counters(e, e->function, true);
  if (row->unknown) {
    assert_non_null(unknown);
    assert_contains(unknown, row->unknown);
  } else {
    assert_null(unknown);
    Val add = LLVMGetFirstInstruction(LLVMGetLastBasicBlock(e->function));
    while (LLVMGetInstructionOpcode(add) != LLVMAdd) {
      add = LLVMGetNextInstruction(add);
    }
    assert_int_equal(LLVMConstIntGetSExtValue(LLVMGetOperand(add, 1)), row->flops);
  }
  arena_free(arena);
}

int main(void) {
  return run_rows(counts, cases);
}
