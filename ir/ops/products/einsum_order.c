// Chooses the order in which an einsum multiplies its operands, two at a time.
//
// Whatever the order within a subset of the operands, its product keeps the same labels: those that
// the output or an operand outside it has. So the cheapest order follows from the cheapest way to
// split each subset in two, in 3^n steps.
#include "ir/ops/einsum.h"

#include <math.h>

Size einsum_volume(Calc *calc, const Einsum *einsum, Labels labels) {
  Size dims[LABEL_COUNT];
  int rank = 0;
  for (int label = 0; label < LABEL_COUNT; label++) {
    if (labels & label_bit(label)) {
      dims[rank++] = einsum->sizes[label];
    }
  }
  return shape_elements(calc, (Shape){rank, dims});
}

double einsum_volume_estimate(const Einsum *einsum, Labels labels) {
  double volume = 1;
  for (int base = 0; labels; base += 64, labels >>= 64) {
    for (uint64_t word = (uint64_t)labels; word; word &= word - 1) {
      volume *= (double)(int64_t)einsum->sizes[base + __builtin_ctzll(word)].value;
    }
  }
  return volume;
}

typedef struct {
  Labels written; // Of all its operands.
  Labels kept;    // Of their product.
  double cost;
  unsigned first_part; // Of its cheapest split.
} Subset;

static void find_cheapest_split(const Einsum *einsum, Subset *subsets, unsigned set) {
  Subset *whole = &subsets[set];
  unsigned lowest = set & -set;
  for (unsigned part = (set - 1) & set; part; part = (part - 1) & set) {
    const Subset *first = &subsets[part];
    const Subset *second = &subsets[set ^ part];
    double cost = first->cost + second->cost;
    if (!(part & lowest) || (whole->first_part && cost >= whole->cost)) {
      continue;
    }
    cost += einsum_volume_estimate(einsum, first->kept | second->kept);
    if (!whole->first_part || cost < whole->cost) {
      whole->cost = cost;
      whole->first_part = part;
    }
  }
}

static int add_step(Einsum *einsum, int *step_count, EinsumStep step, Labels kept) {
  int term = einsum->operand_count + *step_count;
  einsum->steps[(*step_count)++] = step;
  einsum->terms[term] = kept;
  return term;
}

// Gives the term that holds the subset's product.
static int add_steps_of(Einsum *einsum, int *step_count, const Subset *subsets, unsigned set) {
  unsigned part = subsets[set].first_part;
  if (!part) {
    return __builtin_ctz(set);
  }
  int left = add_steps_of(einsum, step_count, subsets, part);
  int right = add_steps_of(einsum, step_count, subsets, set ^ part);
  return add_step(einsum, step_count, (EinsumStep){left, right}, subsets[set].kept);
}

static void order_by_search(Arena *scratch, Einsum *einsum) {
  unsigned all = (1U << einsum->operand_count) - 1;
  Subset *subsets = NEW_ARRAY(scratch, Subset, all + 1);
  for (unsigned set = 1; set <= all; set++) {
    subsets[set].written = subsets[set & (set - 1)].written | einsum->terms[__builtin_ctz(set)];
  }
  Labels output = labels_of(einsum->output);
  for (unsigned set = 1; set <= all; set++) {
    subsets[set].kept = subsets[set].written;
    if (set & (set - 1)) {
      subsets[set].kept &= output | subsets[all ^ set].written;
      find_cheapest_split(einsum, subsets, set);
    }
  }
  int step_count = 0;
  add_steps_of(einsum, &step_count, subsets, all);
}

// The places in `open` of the two terms that are cheapest to join.
static EinsumStep cheapest_pair(const Einsum *einsum, const int *open, int count) {
  EinsumStep best = {0, 1};
  double lowest = INFINITY;
  for (int i = 0; i < count; i++) {
    for (int j = i + 1; j < count; j++) {
      double cost = einsum_volume_estimate(einsum, einsum->terms[open[i]] | einsum->terms[open[j]]);
      if (cost < lowest) {
        lowest = cost;
        best = (EinsumStep){i, j};
      }
    }
  }
  return best;
}

static void order_greedily(Arena *scratch, Einsum *einsum) {
  int *open = NEW_ARRAY(scratch, int, einsum->operand_count);
  for (int i = 0; i < einsum->operand_count; i++) {
    open[i] = i;
  }
  int step_count = 0;
  for (int count = einsum->operand_count; count > 1; count--) {
    EinsumStep places = cheapest_pair(einsum, open, count);
    Labels needed = labels_of(einsum->output);
    for (int i = 0; i < count; i++) {
      needed |= i == places.left || i == places.right ? 0 : einsum->terms[open[i]];
    }
    EinsumStep step = {open[places.left], open[places.right]};
    Labels kept = needed & (einsum->terms[step.left] | einsum->terms[step.right]);
    open[places.left] = add_step(einsum, &step_count, step, kept);
    open[places.right] = open[count - 1];
  }
}

void einsum_choose_order(Arena *arena, Einsum *einsum) {
  einsum->steps = NEW_ARRAY(arena, EinsumStep, einsum->operand_count - 1);
  Arena *scratch = arena_child(arena);
  if (einsum->operand_count <= EINSUM_SEARCH_LIMIT) {
    order_by_search(scratch, einsum);
  } else {
    order_greedily(scratch, einsum);
  }
  arena_free(scratch);
}
