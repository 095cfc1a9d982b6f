// A document is a tree that was read from YAML or JSON, and remembers where each part stood.
#pragma once

#include "support/diag.h"
#include "support/tree.h"

// For a file that may be YAML or JSON. Null after an error.
Tree *document_read(Arena *arena, Diags *diags, const Source *source);

// These are only for nodes that were read.
Span document_span(const Source *source, const Tree *node);
Span document_key_span(const Source *source, const Tree *node);
// A string's value, or any other scalar as it was written.
const char *document_scalar_text(const Source *source, const Tree *node);
