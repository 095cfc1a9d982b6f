// The spec of fused attention: softmax(formula(q · kᵀ)) · v, for each point of some batch axes.
//
// Vectors run along the queries. So only a block of queries is packed, keys and values are read
// where they lie, one element at a time, and the softmax needs no step across lanes. A task is one
// block of queries. It takes the keys in blocks whose scores fit the first-level cache, and
// rescales what it has summed whenever a block raises the maximum.
#pragma once

#include "plan/fusion/formula.h"
#include "plan/plan.h"

// The kernel's arguments. The formula's further operands follow.
enum { ATTENTION_QUERIES, ATTENTION_KEYS, ATTENTION_VALUES, ATTENTION_RESULT, ATTENTION_EXTRAS };
enum { MAX_ATTENTION_TENSORS = ATTENTION_EXTRAS + MAX_FORMULA_OPERANDS - 1 };
enum { MAX_ATTENTION_VECTORS = 4, ATTENTION_ROWS = 6 };

// The columns of the queries and the result have stride 1. An extra's rows are the queries and its
// columns the keys; its rows have stride 0 or 1.
typedef struct {
  int64_t batch[MAX_RANK], row, column;
} AttentionStrides;

typedef struct {
  int64_t batch_rank, batch[MAX_RANK];
  int64_t queries, keys, features, value_features; // All at least one vector.
  int64_t vectors;                                 // In a block of queries.
  int64_t key_block;
  int64_t keys_ahead;   // No query i sees a key from i + keys_ahead on.
  int64_t zero_for_nan; // A row of weights that would be NaN is 0.
  AttentionStrides strides[MAX_ATTENTION_TENSORS];
  Formula score;
} Attention;
