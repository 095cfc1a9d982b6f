// Greedy generation. One program reads the prompt and hands its memories to another, which runs all
// the steps. Each function gives false after an error.
#pragma once

#include "passes/transform/generation/generation.h"
#include "runtime/program.h"

#define GENERATED_OUTPUT "new_ids"

typedef struct {
  Program program; // The prompt's.
  Stretch positions;
  AnyStep any_step;
  Instance prompt, step;
  const Tensor *handed_over; // By memory of the step: what the prompt left of it.

  Tensor logits; // Of the latest token: [batch, tokens].
  Tensor ids;    // The new ones: i64[batch, 1 + steps].
  bool met_nan;
} Generator;

// Compiles nothing yet. The program's model is a `graph_last_logits`.
bool generator_open(Generator *generator, const Program *program, const Steps *steps);
// Fills its inputs from the program's files, or at random.
bool generator_compile_prompt(Generator *generator, const Device *device, const Target *target);
// Chooses the first token.
bool generator_run_prompt(Generator *generator, Diags *diags);
// Keeps what the prompt left and frees its program, so that the weights are in memory only once.
void generator_release_prompt(Generator *generator);
bool generator_compile_steps(Generator *generator, const Device *device, const Target *target);
// Goes back to the end of the prompt.
bool generator_rewind(Generator *generator, Diags *diags);
// The first `count` steps after that.
bool generator_run_steps(Generator *generator, int64_t count, Diags *diags);
