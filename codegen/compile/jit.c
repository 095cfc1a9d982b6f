// Compiles kernels into this process. They are dealt into batches, which all cores turn into object
// files at once; LLJIT then only links them.
#include "codegen/compile/unit.h"

#include <llvm-c/LLJIT.h>
#include <pthread.h>
#include <stdatomic.h>

// A batch costs about as much to set up as a small kernel does to compile.
enum { KERNELS_PER_BATCH = 6, MAX_COMPILE_THREADS = 8 };

typedef struct {
  const CodeRequest *request;
  int first, stride; // Its kernels. Neighbours are alike, so dealing them out evens the batches.
  Diags diags;       // In an arena of its own, since arenas belong to one thread.
  LLVMMemoryBufferRef object;
} Batch;

typedef struct {
  Batch *batches;
  int count;
  atomic_int next;
  const Arena *owner; // Its interrupt ends the work.
} Queue;

static void compile_batch(void *context) {
  Batch *batch = context;
  Arena *arena = arena_child(batch->diags.arena);
  Unit *unit = unit_new(arena, batch->request, true, &batch->diags);
  bool ok = unit != NULL;
  for (int i = batch->first; ok && i < batch->request->kernel_count; i += batch->stride) {
    ok = unit_add_kernel(unit, batch->request, i) != NULL;
  }
  if (ok && unit_optimize(unit)) {
    batch->object = unit_generate(unit, LLVMObjectFile);
  }
  arena_free(arena);
}

static void *compile_batches(void *context) {
  Queue *queue = context;
  for (int i; !arena_is_interrupted(queue->owner) &&
              (i = atomic_fetch_add(&queue->next, 1)) < queue->count;) {
    Batch *batch = &queue->batches[i];
    batch->diags.arena = arena_new();
    if (batch->diags.arena) {
      arena_guard(batch->diags.arena, compile_batch, batch);
    }
  }
  return NULL;
}

static void dispose_queue(void *resource) {
  Queue *queue = resource;
  for (int i = 0; i < queue->count; i++) {
    if (queue->batches[i].object) {
      LLVMDisposeMemoryBuffer(queue->batches[i].object);
    }
    if (queue->batches[i].diags.arena) {
      arena_free(queue->batches[i].diags.arena);
    }
  }
}

static Queue *compile_all(Arena *arena, const CodeRequest *request) {
  int count = (request->kernel_count + KERNELS_PER_BATCH - 1) / KERNELS_PER_BATCH;
  Queue *queue = NEW(arena, Queue);
  queue->batches = NEW_ARRAY(arena, Batch, count);
  queue->count = count;
  queue->owner = arena;
  for (int i = 0; i < count; i++) {
    queue->batches[i] = (Batch){.request = request, .first = i, .stride = count};
  }
  arena_defer(arena, dispose_queue, queue);

  pthread_t helpers[MAX_COMPILE_THREADS];
  int cores = cpu_host().threads, started = 0;
  while (started + 1 < cores && started + 1 < count && started + 1 < MAX_COMPILE_THREADS &&
         pthread_create(&helpers[started], NULL, compile_batches, queue) == 0) {
    started++;
  }
  compile_batches(queue);
  for (int i = 0; i < started; i++) {
    pthread_join(helpers[i], NULL);
  }
  arena_stop_if_interrupted(arena);
  return queue;
}

static void dispose_jit(void *jit) {
  LLVMErrorRef error = LLVMOrcDisposeLLJIT(jit);
  if (error) {
    LLVMConsumeError(error);
  }
}

// Kernels may call the C library of this process.
static LLVMOrcLLJITRef jit_new(Arena *arena, Diags *diags) {
  LLVMOrcLLJITRef jit = NULL;
  if (!llvm_succeeded(diags, LLVMOrcCreateLLJIT(&jit, NULL))) {
    return NULL;
  }
  arena_defer(arena, dispose_jit, jit);
  LLVMOrcDefinitionGeneratorRef process = NULL;
  if (!llvm_succeeded(diags, LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(
                                 &process, LLVMOrcLLJITGetGlobalPrefix(jit), NULL, NULL))) {
    return NULL;
  }
  LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(jit), process);
  return jit;
}

static bool link_batch(LLVMOrcLLJITRef jit, Batch *batch, Diags *diags) {
  if (batch->diags.error_count > 0) {
    return diag_fail(diags, NOWHERE, "%s", diag_last(&batch->diags)->message);
  }
  if (!batch->object) {
    arena_out_of_memory(diags->arena);
  }
  LLVMMemoryBufferRef object = batch->object;
  batch->object = NULL;
  return llvm_succeeded(diags,
                        LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), object));
}

KernelFunction **jit_compile(Arena *arena, const CodeRequest *request, Diags *diags) {
  KernelFunction **functions = NEW_ARRAY(arena, KernelFunction *, request->kernel_count + 1);
  LLVMOrcLLJITRef jit = jit_new(arena, diags);
  if (!jit) {
    return NULL;
  }
  Arena *scratch = arena_child(arena);
  Queue *queue = compile_all(scratch, request);
  bool ok = true;
  for (int i = 0; ok && i < queue->count; i++) {
    ok = link_batch(jit, &queue->batches[i], diags);
  }
  for (int i = 0; ok && i < request->kernel_count; i++) {
    LLVMOrcExecutorAddress address = 0;
    ok = llvm_succeeded(diags,
                        LLVMOrcLLJITLookup(jit, &address, kernel_symbol(scratch, request, i)));
    functions[i] = (KernelFunction *)(uintptr_t)address;
  }
  arena_free(scratch);
  return ok ? functions : NULL;
}
