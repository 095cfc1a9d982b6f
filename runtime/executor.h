// Compiles a plan, gives it memory and weights, and runs it.
//
//   Machine *machine = machine_open(arena, &target, diags);
//   Executor *executor = executor_new(arena, machine, plan, weights, EXECUTE_FAST, diags, limits);
//   memcpy(executor_input(executor, 0), …);
//   executor_run(executor, diags);
//   … executor_output(executor, 0) …
//
// Tensors are row-major, at their run-time types.
#pragma once

#include "runtime/host/machine.h"
#include "runtime/values/weights.h"

typedef struct Executor Executor;

typedef enum { EXECUTE_FAST, EXECUTE_COUNTED } ExecuteMode;

// Also runs the plan's `prepare` steps. All that it holds goes with the arena. Null after an error,
// such as a plan that needs more memory than the limit.
Executor *executor_new(Arena *arena, const Machine *machine, const Plan *plan, Weights *weights,
                       ExecuteMode mode, Diags *diags, const Limits *limits);

// These addresses never change. Inputs start as zeros and keep their values from run to run.
void *executor_input(const Executor *executor, int index);
const void *executor_output(const Executor *executor, int index);
// The current values of a weight, given its value in the model or in any graph derived from it.
// Writing them has an effect only if the plan's weights are not fixed. Null after an error.
void *executor_weight(Executor *executor, const Value *weight, Diags *diags);
// Null for a buffer that no run uses.
const void *executor_buffer(const Executor *executor, const Buffer *buffer);
// What one of `plan->steps` is called with.
void *executor_argument(const Executor *executor, int step, int index);

// Each gives false, with an error at the op's line, if an index was out of range.
bool executor_run(Executor *executor, Diags *diags);
// A step of training is each phase in order.
bool executor_run_phase(Executor *executor, Phase phase, Diags *diags);
// Runs `plan->steps` from `first` up to, but without, `end`.
bool executor_run_steps(Executor *executor, int first, int end, Diags *diags);

// The FLOPs that counted code has executed since the last call.
int64_t executor_take_flops(Executor *executor);
