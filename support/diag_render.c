// Turns diagnostics into text:
//
//   model.net:3:12: error: cannot add [1, 3, 8, 8] and [1, 3, 4, 4]
//     return x + y
//            ^~~~~
//     in block, called at model.net:7:10
#include "support/diag.h"

#include <string.h>

enum { EXCERPT_MARGIN = 80, CALLS_AT_EACH_END = 5 };

typedef struct {
  Text *out;
  bool color;
} Printer;

static void add_printable(const Printer *p, const char *string) {
  text_add(p->out, string_printable(p->out->arena, string));
}

static void set_style(const Printer *p, const char *code) {
  if (p->color) {
    text_printf(p->out, "\033[%sm", code);
  }
}

// A carriage return ends a line unless a line feed follows.
static bool ends_line(const Source *source, size_t at) {
  const char *text = source->text;
  return text[at] == '\n' ||
         (text[at] == '\r' && (at + 1 == source->length || text[at + 1] != '\n'));
}

void span_position(Span span, int *line, int *column) {
  *line = *column = 1;
  for (size_t at = 0; at < span.begin && at < span.source->length; at++) {
    if (ends_line(span.source, at)) {
      ++*line;
      *column = 1;
    } else {
      *column += !utf8_is_continuation(span.source->text[at]);
    }
  }
}

static void print_place(const Printer *p, Span span) {
  add_printable(p, span.source ? span.source->path : "netc");
  if (span.source && span.source->text) {
    int line;
    int column;
    span_position(span, &line, &column);
    text_printf(p->out, ":%d:%d", line, column);
  }
}

// Prints source text and gives its width in columns.
static int print_piece(const Printer *p, const char *text, size_t begin, size_t end) {
  char *piece = string_copy(p->out->arena, text + begin, end - begin);
  for (size_t i = 0; i < end - begin; i++) {
    if (piece[i] == '\t' || piece[i] == 0) {
      piece[i] = ' ';
    }
  }
  size_t start = p->out->length;
  add_printable(p, piece);
  return string_width(p->out->bytes + start);
}

// The line's start or end, or a character boundary a margin away from `from`.
static size_t reach_left(const char *text, size_t from) {
  size_t at = from;
  while (at > 0 && text[at - 1] != '\n' && text[at - 1] != '\r' &&
         (from - at < EXCERPT_MARGIN || utf8_is_continuation(text[at]))) {
    at--;
  }
  return at;
}

static size_t reach_right(const Source *source, size_t from) {
  size_t at = from;
  while (at < source->length && source->text[at] != '\n' && source->text[at] != '\r' &&
         (at - from < EXCERPT_MARGIN || utf8_is_continuation(source->text[at]))) {
    at++;
  }
  return at;
}

static void print_excerpt(const Printer *p, Span span) {
  const Source *source = span.source;
  if (!source || !source->text || source->length == 0) {
    return;
  }
  size_t begin = span.begin < source->length ? span.begin : source->length;
  size_t left = reach_left(source->text, begin);
  size_t right = reach_right(source, begin);
  size_t end = span.end < begin ? begin : span.end < right ? span.end : right;
  while (left < begin && (source->text[left] == ' ' || source->text[left] == '\t')) {
    left++;
  }
  text_add(p->out, "  ");
  int indent = print_piece(p, source->text, left, begin);
  int width = print_piece(p, source->text, begin, end);
  print_piece(p, source->text, end, right);
  text_printf(p->out, "\n  %*s", indent, "");
  set_style(p, "1;32");
  text_add_char(p->out, '^');
  text_repeat(p->out, "~", width - 1);
  set_style(p, "0");
  text_add_char(p->out, '\n');
}

static void print_calls(const Printer *p, const Call *innermost) {
  int count = 0;
  for (const Call *call = innermost; call; call = call->span.call) {
    count++;
  }
  int skipped = count > 2 * CALLS_AT_EACH_END + 1 ? count - 2 * CALLS_AT_EACH_END : 0;
  int depth = 0;
  for (const Call *call = innermost; call; call = call->span.call, depth++) {
    if (depth < CALLS_AT_EACH_END || depth >= CALLS_AT_EACH_END + skipped) {
      text_add(p->out, "  in ");
      add_printable(p, call->callee);
      text_add(p->out, ", called at ");
      print_place(p, call->span);
      text_add_char(p->out, '\n');
    } else if (depth == CALLS_AT_EACH_END) {
      text_printf(p->out, "  … %d more calls\n", skipped);
    }
  }
}

// Lines after a message's first are indented.
static void print_message(const Printer *p, const char *message) {
  for (const char *end; (end = strchr(message, '\n')); message = end + 1) {
    add_printable(p, string_copy(p->out->arena, message, (size_t)(end - message)));
    text_add(p->out, "\n  ");
  }
  add_printable(p, message);
  text_add_char(p->out, '\n');
}

static void print_entry(const Printer *p, Severity severity, Span span, const char *message) {
  static const struct {
    const char *color, *label;
  } severities[] = {[SEVERITY_NOTE] = {"36", "note: "},
                    [SEVERITY_WARNING] = {"35", "warning: "},
                    [SEVERITY_ERROR] = {"31", "error: "}};
  set_style(p, "1");
  print_place(p, span);
  text_add(p->out, ": ");
  set_style(p, severities[severity].color);
  text_add(p->out, severities[severity].label);
  set_style(p, "0");
  if (span.part) {
    add_printable(p, span.part);
    text_add(p->out, ": ");
  }
  print_message(p, message);
  print_excerpt(p, span);
  print_calls(p, span.call);
}

void diags_render(const Diags *diags, bool color, Text *out) {
  Printer printer = {out, color};
  for (int i = 0; i < diags->all.count; i++) {
    const Diagnostic *diagnostic = diags->all.items[i];
    print_entry(&printer, diagnostic->severity, diagnostic->span, diagnostic->message);
    for (int r = 0; r < diagnostic->remarks.count; r++) {
      Remark remark = diagnostic->remarks.items[r];
      if (remark.span.source) {
        print_entry(&printer, SEVERITY_NOTE, remark.span, remark.message);
      } else {
        text_add(out, "  hint: ");
        print_message(&printer, remark.message);
      }
    }
  }
}
