// What turns a module of KernelFunctions into one for an NVIDIA GPU.
#pragma once

#include "codegen/emitter.h"

// Adds the entry that the driver launches, in which each thread calls `function` on its tasks.
void emit_gpu_entry(Emitter *e, const Kernel *kernel, Val function, const char *name);

// A GPU has no C library, so this gives a body to each function of libm that the module calls.
void define_maths_functions(Emitter *e);
