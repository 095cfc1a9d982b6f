// A CPU for each vector width, all of which run on any host. Their caches are tiny, so that small
// tensors are cut into blocks, passes and chains as large ones are.
#pragma once

#include "runtime/program.h"

enum { SMALL_CPU_COUNT = 3 };

Cpu small_cpu(int index, Math math);
// Compiled between guard pages, with random inputs. Each of these fails the test on any error.
Instance start_guarded(const Program *program, Cpu cpu, const Target *target);
void run_instance(const Program *program, const Instance *instance);

bool plan_has_kernel(const Plan *plan, const char *name);
