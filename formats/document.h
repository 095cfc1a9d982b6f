// Reads YAML or JSON into a tree that remembers where each part stood.
#pragma once

#include "support/diag.h"
#include "support/tree.h"

// Null after an error. An empty file gives a null node. Plain scalars take the types of YAML's core
// schema, with decimal integers of up to 128 bits. Repeated keys, aliases and a second document are
// errors.
Tree *document_read(Arena *arena, Diags *diags, const Source *source);

// These are only for nodes that `document_read` made.
Span document_span(const Source *source, const Tree *node);
Span document_key_span(const Source *source, const Tree *node);
// A string's value, or any other scalar as it was written.
const char *document_scalar_text(const Source *source, const Tree *node);
