// The counting pass on IR written by hand, so that no generator of ours is involved.
#include "tests/harness.h"

#include "codegen/compile/counter.h"
#include "codegen/compile/unit.h"

#include <llvm-c/IRReader.h>
#include <string.h>

typedef struct {
  const char *name, *body;
  const char *amounts; // FLOPs, MACs, and bytes loaded, looked up and stored, without the zeros.
  const char *unknown;
} Case;

static const Case cases[] = {
    {"a scalar add", "%r = fadd float %s, %s", "1", NULL},
    {"lanes multiply", "%r = fmul <8 x float> %v, %v\n %q = fneg <8 x float> %r", "16", NULL},
    {"a fused multiply-add is two",
     "%r = call <8 x float> @llvm.fmuladd.v8f32(<8 x float> %v, <8 x float> %v, <8 x float> %v)",
     "16", NULL},
    {"a function is one", "%r = call float @expf(float %s)", "1", NULL},
    {"the largest of eight takes seven",
     "%r = call float @llvm.vector.reduce.fmax.v8f32(<8 x float> %v)", "7", NULL},
    {"comparing counts, but selecting, casting and asking for NaN do not",
     "%c = fcmp olt float %s, %s\n %n = fcmp uno float %s, %s\n"
     "%r = select i1 %c, float %s, float %s\n %i = fptosi float %r to i32\n %j = mul i32 %i, %i",
     "1", NULL},
    {"a product that is summed is a MAC",
     "%x = load float, ptr %a\n %y = load float, ptr %b\n"
     "%p = fmul float %x, %y\n %r = fadd float %s, %p",
     "2 1 4 4", NULL},
    {"so is one of integers",
     "%x = load i8, ptr %a\n %y = load i32, ptr %b\n %w = sext i8 %x to i32\n"
     "%p = mul i32 %w, %y\n %r = add i32 %y, %p",
     "1 1 4", NULL},
    {"a product that is stored is none",
     "%x = load <2 x float>, ptr %a\n %p = fmul <2 x float> %x, %x\n store <2 x float> %p, ptr %b",
     "2 8 8", NULL},
    {"nor is arithmetic on an index",
     "%i = load i64, ptr %a\n %row = mul i64 %i, 5\n %at = add i64 %row, %i\n"
     "%p = getelementptr i16, ptr %b, i64 %at\n %r = load i16, ptr %p",
     "8 2", NULL},
    {"an unknown callee", "%r = call float @exp10f(float %s)", NULL, "exp10f"},
    {"an unknown instruction", "%r = atomicrmw fadd ptr %frame, float %s monotonic", NULL,
     "atomicrmw"},
};

static void dispose_module(void *module) {
  LLVMDisposeModule(module);
}

// The body is the last block of a kernel whose first two arguments are %a and %b.
static Emitter *parsed(Arena *arena, const char *body) {
  Cpu *cpu = NEW(arena, Cpu);
  *cpu = cpu_host();
  Emitter *e = &unit_new(arena, &(CodeRequest){.cpu = cpu}, true, test_diags())->emitter;
  const char *text = string_format(
      arena,
      "declare float @expf(float)\n declare float @exp10f(float)\n"
      "declare float @llvm.vector.reduce.fmax.v8f32(<8 x float>)\n"
      "declare <8 x float> @llvm.fmuladd.v8f32(<8 x float>, <8 x float>, <8 x float>)\n"
      "define void @f(ptr %%arguments, float %%s, <8 x float> %%v, ptr %%frame) {\n"
      "  %%a = load ptr, ptr %%arguments\n"
      "  %%second = getelementptr i8, ptr %%arguments, i64 8\n %%b = load ptr, ptr %%second\n"
      "  br label %%body\n body:\n %s\n ret void\n}",
      body);
  LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
  assert_false(LLVMParseIRInContext(e->context, buffer, &e->module, NULL));
  arena_defer(arena, dispose_module, e->module);
  e->function = LLVMGetNamedFunction(e->module, "f");
  return e;
}

// The constants that the body adds to its counters, in the order of `Counts`.
static const char *amounts_added(Arena *arena, Val function) {
  Text amounts = text_new(arena);
  for (Val at = LLVMGetFirstInstruction(LLVMGetLastBasicBlock(function)); at;
       at = LLVMGetNextInstruction(at)) {
    if (LLVMGetInstructionOpcode(at) == LLVMAdd && LLVMIsAConstantInt(LLVMGetOperand(at, 1))) {
      text_printf(&amounts, "%s%lld", amounts.length ? " " : "",
                  LLVMConstIntGetSExtValue(LLVMGetOperand(at, 1)));
    }
  }
  return amounts.bytes;
}

static void counts(void **state) {
  const Case *row = *state;
  Arena *arena = arena_child(test_arena());
  Emitter *e = parsed(arena, row->body);
  const char *unknown = add_counters(e, e->function, false);
  if (row->unknown) {
    assert_non_null(unknown);
    assert_contains(unknown, row->unknown);
  } else {
    assert_null(unknown);
    assert_string_equal(amounts_added(arena, e->function), row->amounts);
  }
  arena_free(arena);
}

int main(void) {
  return run_rows(counts, cases);
}
