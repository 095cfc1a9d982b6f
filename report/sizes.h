// Sizes and shapes as a report holds them: an integer, or a string for a formula.
#pragma once

#include "ir/type.h"
#include "support/tree.h"

static inline void tree_add_size(Tree *parent, const char *key, Size size) {
  if (size_is_symbolic(size)) {
    tree_add_string(parent, key, size_text(parent->arena, size));
  } else {
    tree_add_integer(parent, key, size.value);
  }
}

static inline void tree_add_shape(Tree *parent, const char *key, Shape shape) {
  Tree *dims = tree_add_list(parent, key);
  for (int axis = 0; axis < shape.rank; axis++) {
    tree_add_size(dims, NULL, shape.dims[axis]);
  }
}
