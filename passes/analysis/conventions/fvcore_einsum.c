// fvcore's count of an einsum. It knows two equations; for all others it halves the rounded figure
// that NumPy's einsum_path prints for its "optimal" order. That search tries every sequence of
// pairs in which no result is larger than the largest operand or the output.
#include "ir/ops/einsum.h"
#include "ir/ops/products.h"
#include "passes/analysis/conventions/rulebook.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

// The sequences grow as a factorial, and NumPy itself gets no further.
enum { MOST_SEARCHED = 8 };

// Without spaces, and with the letters renamed in order of first appearance.
static const char *canonical_equation(Arena *arena, const char *equation) {
  char renamed[UCHAR_MAX + 1] = {0};
  int letters = 0;
  Text text = text_new(arena);
  for (const unsigned char *at = (const unsigned char *)equation; *at; at++) {
    if (!renamed[*at]) {
      renamed[*at] = (char)(*at >= 'A' ? 'a' + letters++ : *at);
    }
    if (*at != ' ') {
      text_add_char(&text, renamed[*at]);
    }
  }
  return text.bytes;
}

typedef struct {
  Labels labels;
  int factor;
} PathStep;

typedef struct {
  Labels terms[MOST_SEARCHED]; // Those still to join.
  int term_count;
  PathStep steps[MOST_SEARCHED];
  int step_count;
  double cost;
} Path;

typedef struct {
  const Einsum *einsum;
  Labels output;
  double largest_result;
  Path best; // The cheapest of those that got furthest.
} Search;

static PathStep joining(int count, Labels labels, Labels kept) {
  return (PathStep){labels, (count > 1 ? count - 1 : 1) + ((labels & ~kept) != 0)};
}

static Path join_pair(const Search *search, const Path *path, int first, int second) {
  Path next = *path;
  next.term_count = 0;
  Labels needed = search->output;
  for (int i = 0; i < path->term_count; i++) {
    if (i != first && i != second) {
      next.terms[next.term_count++] = path->terms[i];
      needed |= path->terms[i];
    }
  }
  PathStep step = joining(2, path->terms[first] | path->terms[second], needed);
  next.terms[next.term_count++] = step.labels & needed;
  next.steps[next.step_count++] = step;
  next.cost += step.factor * einsum_volume_estimate(search->einsum, step.labels);
  return next;
}

static void explore(Search *search, const Path *path) {
  Path *best = &search->best;
  if (best->term_count == 1 && path->cost >= best->cost) {
    return;
  }
  if (path->term_count < best->term_count ||
      (path->term_count == best->term_count && path->cost < best->cost)) {
    *best = *path;
  }
  for (int first = 0; first < path->term_count; first++) {
    for (int second = first + 1; second < path->term_count; second++) {
      Path next = join_pair(search, path, first, second);
      Labels result = next.terms[next.term_count - 1];
      if (einsum_volume_estimate(search->einsum, result) <= search->largest_result) {
        explore(search, &next);
      }
    }
  }
}

static Path optimal_path(const Einsum *einsum, Labels output) {
  Path start = {.term_count = einsum->operand_count};
  double largest = einsum_volume_estimate(einsum, output);
  for (int i = 0; i < start.term_count; i++) {
    start.terms[i] = labels_of(einsum->subscripts[i]);
    largest = fmax(largest, einsum_volume_estimate(einsum, start.terms[i]));
  }
  Search search = {.einsum = einsum, .output = output, .largest_result = largest, .best = start};
  explore(&search, &start);

  Path path = search.best;
  if (path.term_count > 1) {
    Labels rest = 0;
    for (int i = 0; i < path.term_count; i++) {
      rest |= path.terms[i];
    }
    path.steps[path.step_count++] = joining(path.term_count, rest, output);
  }
  return path;
}

static Size printed_and_halved(const Row *row, Size total) {
  if (size_is_symbolic(total) || size_overflowed(total)) {
    add_note(row, "fvcore also rounds this to four digits, which a formula leaves out");
    return size_div(row->calc, total, size_of(2));
  }
  double printed = strtod(string_format(row->calc->arena, "%.3e", (double)total.value), NULL);
  Size count = size_of((Wide)(printed / 2));
  if (count.value != own_macs(row).value) {
    add_note(row, "fvcore halves NumPy's estimate, which is rounded to four digits");
  }
  return count;
}

Size fvcore_einsum(const Row *row) {
  const EinsumAttrs *attrs = row->node->attrs;
  const Einsum *einsum = attrs->parsed;
  Labels output = labels_of(einsum->output);
  Labels all = 0;
  for (int i = 0; i < einsum->operand_count; i++) {
    all |= labels_of(einsum->subscripts[i]);
  }
  const char *equation = canonical_equation(row->calc->arena, attrs->equation);
  if (string_equal(equation, "abc,abd->acd") || string_equal(equation, "abc,adc->adb")) {
    return einsum_volume(row->calc, einsum, all);
  }

  Path path = {.steps = {joining(einsum->operand_count, all, output)}, .step_count = 1};
  if (einsum->operand_count > 2 && all != output) {
    if (einsum->operand_count > MOST_SEARCHED) {
      return no_rule(row);
    }
    path = optimal_path(einsum, output);
  }
  Size total = size_of(1);
  for (int i = 0; i < path.step_count; i++) {
    Size volume = einsum_volume(row->calc, einsum, path.steps[i].labels);
    total = plus(row, total, times(row, path.steps[i].factor, volume));
  }
  return printed_and_halved(row, total);
}
