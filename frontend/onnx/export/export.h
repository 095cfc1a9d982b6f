// Writes a graph as an ONNX model, with tensors at the types in which netc runs them.
#pragma once

#include "ir/graph.h"
#include "support/file.h"

typedef struct {
  Arena *arena;
  Diags *diags;
  const Limits *limits;
  // Writes a weight, row-major at its run-time type.
  bool (*fill)(void *context, const Value *weight, void *target);
  void *context;
  // The file, beside the model, that takes the weights if the two together pass the limit on an
  // ONNX file. Null makes that an error.
  const char *data_name;
} ExportRequest;

typedef LIST(Bytes) Parts;

// The contents of the two files, in pieces. `data` is empty if the model holds its weights.
typedef struct {
  Parts model, data;
} Exported;

// Whether ONNX has an op, or a customary few, for this composite. All others must be decomposed.
bool onnx_writes_whole(const Node *node, void *unused);

bool onnx_export(const ExportRequest *request, const Graph *graph, Exported *exported);
