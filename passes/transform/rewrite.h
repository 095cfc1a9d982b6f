// Builds a new graph from an old one, node by node. Every rewriting pass has this form.
#pragma once

#include "ir/builder.h"

typedef struct {
  Builder builder; // Builds the new graph.
  const Graph *old;
  Value **replacements; // By the id of the old value.
} Rewriter;

Rewriter rewriter_new(Arena *arena, const Graph *old, Diags *diags, const Limits *limits);

// What stands for an old value in the new graph. Null stays null.
Value *rewriter_value(const Rewriter *rewriter, const Value *old);
void rewriter_replace(Rewriter *rewriter, const Value *old, Value *replacement);

// Copies a node onto the replacements of its operands, and lets the copy replace it.
Node *rewriter_copy(Rewriter *rewriter, const Node *old);

// True for a composite that is to stay whole.
typedef bool KeepWhole(const Node *node, void *context);
// Like `rewriter_copy`, but decomposes down to primitives and what `keep`, if not null, accepts.
void rewriter_decompose(Rewriter *rewriter, const Node *old, KeepWhole *keep, void *context);

// Carries the outputs and assignments over. Null after an error.
Graph *rewriter_finish(Rewriter *rewriter);

// The whole graph through `rewriter_decompose`, with its loops unrolled. An op that cannot run is
// an error.
Graph *graph_decompose(Arena *arena, const Graph *graph, KeepWhole *keep, void *context,
                       Diags *diags, const Limits *limits);
// Down to primitives, but with its loops as loops, even if the graph has them unrolled.
Graph *graph_decompose_rolled(Arena *arena, const Graph *graph, Diags *diags, const Limits *limits);
