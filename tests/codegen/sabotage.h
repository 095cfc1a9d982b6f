// Plants one fault in the LLVM IR of one kernel, on its way to the JIT.
#pragma once

#include "runtime/device.h"

typedef enum {
  DROPPED_TAIL,     // A loop ends one turn early, or a masked store loses its last lane.
  WRONG_INDEX,      // A load takes the next element.
  STALE_BUFFER,     // A store is left out.
  MISSING_ADDEND,   // Such as a bias.
  SWAPPED_OPERANDS, // Where their order matters.
  WRONG_SCALE,      // A stored value is 1% too large.
  FAULT_KIND_COUNT
} FaultKind;

typedef struct {
  int kernel; // Its id in the plan.
  FaultKind kind;
  uint64_t site; // Picks one of the instructions that can have such a fault.
} Fault;

const char *fault_name(FaultKind kind);

// From now on, the device compiles plans like this one with the latest planted fault, if any. Only
// the kernel with the fault is compiled again.
void sabotage_begin(Device *device, const Plan *plan);
// False if the kernel has no place for it.
bool sabotage_plant(Arena *arena, Fault fault);
