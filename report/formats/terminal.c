// Pages for a terminal: aligned columns, wrapped lines and, if asked for, colour. Nothing depends
// on the locale or on the terminal's size, so the text is the same everywhere.
#include "report/formats/writers.h"
#include "report/pages/topics/topics.h"

#include <string.h>

enum { SHORTEST_NAME = 24 };

static const char *shortened(Arena *arena, const char *text, int width) {
  int excess = string_width(text) - width;
  if (excess <= 0 || width < 3) {
    return text;
  }
  int head = (width - 1) / 2;
  const char *head_end = string_advance(text, &head);
  int gap = excess + 1 - head;
  const char *tail = string_advance(head_end, &gap);
  if (gap > 0) { // A wide character lies across the cut.
    gap = 2;
    tail = string_advance(tail, &gap);
  }
  return string_format(arena, "%.*s…%s", (int)(head_end - text), text, tail);
}

static void put_line(Page *page, Tone tone, const char *text, size_t length) {
  static const char *const codes[] = {[TONE_STRONG] = "\033[1m",
                                      [TONE_FAINT] = "\033[2m",
                                      [TONE_GOOD] = "\033[32m",
                                      [TONE_BAD] = "\033[1;31m"};
  while (length > 0 && text[length - 1] == ' ') {
    length--;
  }
  bool colored = page->style->color && tone != TONE_PLAIN;
  text_add(page->out, colored ? codes[tone] : "");
  text_add_bytes(page->out, text, length);
  text_add(page->out, colored ? "\033[0m\n" : "\n");
}

static void terminal_heading(Page *page, const char *text) {
  put_line(page, TONE_STRONG, text, strlen(text));
}

static void terminal_line(Page *page, Tone tone, const char *text) {
  for (int indent = 0; *text; indent = INDENT_WIDTH) {
    int room = PAGE_WIDTH - indent;
    const char *limit = string_advance(text, &room);
    const char *end = limit;
    while (*end && *end != ' ' && end > text) {
      end--;
    }
    if (end == text) {
      end = limit + strcspn(limit, " ");
    }
    text_repeat(page->out, " ", indent);
    put_line(page, tone, text, (size_t)(end - text));
    text = end + strspn(end, " ");
  }
}

// Names give way, but only if that makes the table fit. Gives the table's width.
static int fit_names(const Table *table, int *widths) {
  int total = -COLUMN_GAP;
  int spare = 0;
  for (int c = 0; c < table->columns.count; c++) {
    total += widths[c] + COLUMN_GAP;
    if (table->columns.items[c].kind == COLUMN_NAME && widths[c] > SHORTEST_NAME) {
      spare += widths[c] - SHORTEST_NAME;
    }
  }
  for (int c = 0; c < table->columns.count && total > PAGE_WIDTH && total - spare <= PAGE_WIDTH;
       c++) {
    if (table->columns.items[c].kind == COLUMN_NAME && widths[c] > SHORTEST_NAME) {
      int own = widths[c] - SHORTEST_NAME;
      int cut = total - PAGE_WIDTH < own ? total - PAGE_WIDTH : own;
      widths[c] -= cut;
      total -= cut;
      spare -= cut;
    }
  }
  return total;
}

static void add_spaces(Text *line, int count) {
  static const char spaces[] = "                                ";
  for (const int most = sizeof spaces - 1; count > 0; count -= most) {
    text_add_bytes(line, spaces, (size_t)(count < most ? count : most));
  }
}

static void put_row(Page *page, const Table *table, const int *widths, const TableRow *row,
                    Text *line) {
  line->length = 0;
  for (int c = 0; c < table->columns.count; c++) {
    ColumnKind kind = table->columns.items[c].kind;
    int indent = c == 0 ? INDENT_WIDTH * row->indent : 0;
    const char *cell = row->cells.items[c];
    int padding = widths[c] - indent - string_width(cell);
    if (kind == COLUMN_NAME && padding < 0) {
      cell = shortened(page->arena, cell, widths[c] - indent);
      padding = widths[c] - indent - string_width(cell);
    }
    padding = padding < 0 ? 0 : padding;
    add_spaces(line, indent + (kind == COLUMN_NUMBER ? padding : 0));
    text_add(line, cell);
    add_spaces(line, COLUMN_GAP + (kind == COLUMN_NUMBER ? 0 : padding));
  }
  put_line(page, row->tone, line->bytes, line->length);
}

static void terminal_table(Page *page, const Table *table, bool header) {
  int *widths = table_column_widths(table);
  int total = fit_names(table, widths);
  Text rule = text_new(page->arena);
  text_repeat(&rule, "─", total > 2 * PAGE_WIDTH ? PAGE_WIDTH : total);
  Text line = text_new(page->arena);
  if (header) {
    TableRow titles = {.tone = TONE_STRONG};
    for (int c = 0; c < table->columns.count; c++) {
      list_push(page->arena, &titles.cells, table->columns.items[c].title);
    }
    put_row(page, table, widths, &titles, &line);
  }
  for (int r = 0; r < table->rows.count; r++) {
    if (table->rows.items[r].rule_above || (r == 0 && header)) {
      put_line(page, TONE_FAINT, rule.bytes, rule.length);
    }
    put_row(page, table, widths, &table->rows.items[r], &line);
  }
}

void write_table(const Tree *report, const Style *style, Text *out) {
  static const Markup markup = {terminal_heading, terminal_line, terminal_table,
                                .tight_headings = true};
  page_write(report, style, &markup, out);
}
