// What a convention's file is written with: a table of rules, and the words of their formulas.
#pragma once

#include "ir/ops/norms.h"
#include "passes/analysis/conventions/convention.h"

// The op that a rule counts, and the tally in which it may leave notes.
typedef struct {
  Calc *calc;
  const Node *node;
  Tally *tally;
  int per_mac;
  const bool *needs_gradient; // By operand, in the backward pass.
} Row;

typedef Size Counter(const Row *row);

typedef struct {
  const char *ops; // Their names, between spaces.
  Counter *forward;
  Counter *backward; // Null if there is no rule.
} Rule;

// An op that it does not name has no rule, unless it is free in every convention.
typedef struct Rulebook {
  const Rule *rules;      // Ends with a zeroed one.
  bool adds_up_gradients; // A tensor that receives n gradients costs n − 1 additions.
  bool counts_the_update; // By the forward rules.
} Rulebook;

extern const Convention fvcore_convention, tensorflow_convention, torch_convention;
extern const Convention torch7_convention, torch7_macs_convention;

void add_note(const Row *row, const char *format, ...) PRINTF_LIKE(2);

// Counters that several tables have.
Size nothing(const Row *row);
Size no_rule(const Row *row);
Size input_elements(const Row *row);
Size output_elements(const Row *row);
Size four_per_output(const Row *row);
Size elements_removed(const Row *row);
Size own_macs(const Row *row);
Size twice_macs(const Row *row);
// The input's elements if an adaptive pool is an ordinary one, else no rule.
Size even_adaptive_pool(const Row *row);

Size operand_elements(const Row *row, int operand);
Size operand_dim(const Row *row, int operand, int axis);
// Of a pool, or of the weight of a convolution.
Shape kernel_of(const Row *row);

static inline bool has_operand(const Row *row, int operand) {
  return operand < row->node->input_count && row->node->inputs[operand];
}

// `count` for each of the operands `first` and `first + 1` that needs a gradient.
Size for_each_factor(const Row *row, int first, Size count);

static inline Size times(const Row *row, int64_t factor, Size size) {
  return size_times(row->calc, factor, size);
}

static inline Size product(const Row *row, Size a, Size b) {
  return size_mul(row->calc, a, b);
}

static inline Size plus(const Row *row, Size a, Size b) {
  return size_add(row->calc, a, b);
}

static inline Size minus(const Row *row, Size a, Size b) {
  return size_sub(row->calc, a, b);
}

Size fvcore_einsum(const Row *row);
