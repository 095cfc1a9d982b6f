// Reads an einsum equation as PyTorch does, and checks it against the operands' shapes.
#include "ir/ops/einsum.h"

#include <string.h>

typedef struct {
  Builder *b;
  const Node *node;
  const char *equation; // As it is shown in messages.
  Einsum *einsum;
  int ellipsis_rank;         // The most axes that `...` stands for in any operand.
  int uses[LABEL_COUNT];     // How many axes have each label.
  int sized_by[LABEL_COUNT]; // The operand that gave each label its size.
} Reader;

// The subscripts of one operand, or of the output.
typedef struct {
  const char *text;
  int letter_count;
  bool has_ellipsis;
} Subscripts;

static int letter_label(char c) {
  if (c >= 'A' && c <= 'Z') {
    return c - 'A';
  }
  return c >= 'a' && c <= 'z' ? 26 + c - 'a' : -1;
}

static const char *label_text(Arena *arena, int64_t label) {
  if (label >= LETTER_LABELS) {
    return "an axis of '...'";
  }
  return string_format(arena, "'%c'", (int)(label < 26 ? 'A' + label : 'a' + label - 26));
}

static bool scan_term(Reader *r, const char *text, size_t length, Subscripts *term) {
  *term = (Subscripts){.text = string_copy(r->b->arena, text, length)};
  for (const char *at = term->text; *at; at++) {
    if (letter_label(*at) >= 0) {
      term->letter_count++;
    } else if (string_starts_with(at, "...") && !term->has_ellipsis) {
      term->has_ellipsis = true;
      at += 2;
    } else {
      return ir_fail(r->b, "einsum \"%s\": \"%s\" may hold only letters and one \"...\"",
                     r->equation, string_printable(r->b->arena, term->text));
    }
  }
  return true;
}

// The axes of `...` take the last labels, so that they align from the right.
static Ints term_labels(Arena *arena, const Subscripts *term, int ellipsis_rank) {
  int64_t *labels = NEW_ARRAY(arena, int64_t, term->letter_count + ellipsis_rank);
  int count = 0;
  for (const char *at = term->text; *at; at++) {
    if (*at != '.') {
      labels[count++] = letter_label(*at);
      continue;
    }
    for (int label = LABEL_COUNT - ellipsis_rank; label < LABEL_COUNT; label++) {
      labels[count++] = label;
    }
    at += 2;
  }
  return (Ints){count, labels};
}

// A size of 1 broadcasts, but not against another axis of the same operand.
static bool size_labels(Reader *r, int operand) {
  Arena *arena = r->b->arena;
  Shape shape = node_input_shape(r->node, operand);
  const int64_t *labels = r->einsum->subscripts[operand].items;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t label = labels[axis];
    Size dim = shape.dims[axis];
    for (int earlier = 0; earlier < axis; earlier++) {
      if (labels[earlier] == label && shape.dims[earlier].value != dim.value) {
        return ir_fail(r->b, "einsum \"%s\": the diagonal along %s of %s is not square",
                       r->equation, label_text(arena, label), shape_text(arena, shape));
      }
    }
    Size *known = &r->einsum->sizes[label];
    if (r->uses[label]++ == 0 || (known->value == 1 && !size_is(dim, 1))) {
      *known = dim;
      r->sized_by[label] = operand;
    } else if (dim.value != 1 && dim.value != known->value) {
      return ir_fail(r->b, "einsum \"%s\": %s is %s in %s, but %s in %s", r->equation,
                     label_text(arena, label), size_text(arena, *known),
                     shape_text(arena, node_input_shape(r->node, r->sized_by[label])),
                     size_text(arena, dim), shape_text(arena, shape));
    }
  }
  return true;
}

static bool read_operand(Reader *r, int operand, const char *text, size_t length) {
  Subscripts term;
  if (!scan_term(r, text, length, &term)) {
    return false;
  }
  Shape shape = node_input_shape(r->node, operand);
  int rest = shape.rank - term.letter_count;
  if (rest < 0 || (rest > 0 && !term.has_ellipsis)) {
    return ir_fail(r->b, "einsum \"%s\": \"%s\" names %d %s, but operand %d is %s", r->equation,
                   term.text, term.letter_count, term.letter_count == 1 ? "axis" : "axes",
                   operand + 1, shape_text(r->b->arena, shape));
  }
  if (rest > r->ellipsis_rank) {
    r->ellipsis_rank = rest;
  }
  r->einsum->subscripts[operand] = term_labels(r->b->arena, &term, rest);
  return size_labels(r, operand);
}

static bool read_operands(Reader *r, const char *text) {
  int count = 1;
  for (const char *at = text; *at; at++) {
    count += *at == ',';
  }
  if (count != r->node->input_count) {
    return ir_fail(r->b, "einsum \"%s\" describes %d operand%s, but got %d", r->equation, count,
                   count == 1 ? "" : "s", r->node->input_count);
  }
  for (int operand = 0; operand < count; operand++) {
    size_t length = strcspn(text, ",");
    if (!read_operand(r, operand, text, length)) {
      return false;
    }
    text += length + 1;
  }
  return true;
}

static bool read_output(Reader *r, const char *text) {
  Subscripts term;
  if (!scan_term(r, text, strlen(text), &term)) {
    return false;
  }
  Ints output = term_labels(r->b->arena, &term, r->ellipsis_rank);
  Labels seen = 0;
  for (int axis = 0; axis < output.count; axis++) {
    int64_t label = output.items[axis];
    if (r->uses[label] == 0 || (seen & label_bit(label))) {
      return ir_fail(r->b, "einsum \"%s\": the output's %s %s", r->equation,
                     label_text(r->b->arena, label),
                     r->uses[label] == 0 ? "is in no operand" : "is repeated");
    }
    seen |= label_bit(label);
  }
  r->einsum->output = output;
  return true;
}

// Without an arrow, the output is `...` and then the letters that appear once, in ASCII order.
static void imply_output(Reader *r) {
  Ints output = {0};
  int64_t *labels = NEW_ARRAY(r->b->arena, int64_t, LABEL_COUNT);
  for (int label = LABEL_COUNT - r->ellipsis_rank; label < LABEL_COUNT; label++) {
    labels[output.count++] = label;
  }
  for (int label = 0; label < LETTER_LABELS; label++) {
    if (r->uses[label] == 1) {
      labels[output.count++] = label;
    }
  }
  output.items = labels;
  r->einsum->output = output;
}

static Labels varying_labels(const Einsum *einsum, Ints subscripts, Shape shape) {
  Labels labels = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t label = subscripts.items[axis];
    Size size = einsum->sizes[label];
    bool is_broadcast =
        size_is(shape.dims[axis], 1) ? !size_is(size, 1) : shape.dims[axis].value != size.value;
    if (!is_broadcast) {
      labels |= label_bit(label);
    }
  }
  return labels;
}

bool einsum_parse(Builder *b, const Node *node, const char *equation, Einsum *einsum) {
  Reader r = {
      .b = b, .node = node, .equation = string_printable(b->arena, equation), .einsum = einsum};
  Text compact = text_new(b->arena);
  for (const char *at = equation; *at; at++) {
    if (*at != ' ') {
      text_add_char(&compact, *at);
    }
  }
  const char *arrow = strstr(compact.bytes, "->");
  size_t length = arrow ? (size_t)(arrow - compact.bytes) : compact.length;

  int count = node->input_count;
  einsum->operand_count = count;
  einsum->subscripts = NEW_ARRAY(b->arena, Ints, count);
  if (!read_operands(&r, string_copy(b->arena, compact.bytes, length))) {
    return false;
  }
  einsum->terms = NEW_ARRAY(b->arena, Labels, 2 * count - 1);
  for (int i = 0; i < count; i++) {
    einsum->terms[i] = varying_labels(einsum, einsum->subscripts[i], node_input_shape(node, i));
  }
  if (arrow) {
    return read_output(&r, arrow + 2);
  }
  imply_output(&r);
  return true;
}

Labels labels_of(Ints subscripts) {
  Labels labels = 0;
  for (int i = 0; i < subscripts.count; i++) {
    labels |= label_bit(subscripts.items[i]);
  }
  return labels;
}
