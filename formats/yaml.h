// Reads and writes YAML, through libyaml.
#pragma once

#include "support/diag.h"
#include "support/tree.h"

// Null after an error. An empty file gives a null node. Plain scalars take the types of YAML's core
// schema, with decimal integers of up to 128 bits. Repeated keys, aliases and a second document are
// errors. formats/document.h gives the places of the nodes.
Tree *yaml_read(Arena *arena, Diags *diags, const Source *source, int max_depth);

void yaml_write(const Tree *map, BlockStyleRule *block_style, Text *out);
