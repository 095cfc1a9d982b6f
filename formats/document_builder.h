// Builds a document from the events of a YAML or JSON parser.
#pragma once

#include "support/diag.h"
#include "support/map.h"
#include "support/tree.h"

typedef struct {
  uint32_t begin, end;
} ByteRange;

typedef struct {
  Tree tree;
  ByteRange key, value;
} DocumentNode;

typedef struct {
  Tree *tree;
  Map index; // Of its keys, once they are many.
} OpenBranch;

typedef struct {
  Arena *arena;
  Diags *diags;
  const Source *source;
  int max_depth;
  bool last_key_wins;

  Tree *root;
  LIST(OpenBranch) open;
  DocumentNode *keyed; // Has its key, and waits for its value.
} DocumentBuilder;

// Those that give a bool give false after an error.

bool document_wants_key(const DocumentBuilder *builder);
bool document_add_key(DocumentBuilder *builder, const char *key, ByteRange range);
// Adds a null, which the caller may make any other scalar.
Tree *document_add_value(DocumentBuilder *builder, ByteRange range);
bool document_open(DocumentBuilder *builder, TreeKind kind, ByteRange range);
void document_close(DocumentBuilder *builder);
bool document_fail(const DocumentBuilder *builder, ByteRange range, const char *message);
