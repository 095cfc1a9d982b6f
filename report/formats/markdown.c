// Pages in GitHub's Markdown, for a pull request. Whatever could become markup, a link or a mention
// is escaped.
#include "report/formats/writers.h"
#include "report/pages/topics/topics.h"

#include <string.h>

static bool is_word_character(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static void put_escaped(Text *out, const char *text) {
  for (const char *at = text; *at; at++) {
    bool within_word = at > text && is_word_character(at[-1]) && is_word_character(at[1]);
    if (*at == '<' || *at == '>' || *at == '&') {
      text_add(out, *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;");
      continue;
    }
    if (strchr("\\`*[]|~$#", *at) || (*at == '_' && !within_word) || (*at == ':' && at[1] == '/')) {
      text_add_char(out, '\\');
    }
    text_add_char(out, *at);
    if (*at == '@' && is_word_character(at[1])) {
      text_add(out, "&#8203;"); // A backslash does not stop a mention, but a zero-width space does.
    }
  }
}

static void put_toned(Text *out, Tone tone, const char *text) {
  bool bold = (tone == TONE_STRONG || tone == TONE_BAD) && *text && *text != ' ' &&
              !string_ends_with(text, " ");
  text_add(out, bold ? "**" : "");
  put_escaped(out, text);
  text_add(out, bold ? "**" : "");
}

static void markdown_heading(Page *page, const char *text) {
  text_add(page->out, page->started ? "### " : "## ");
  put_escaped(page->out, text);
  text_add_char(page->out, '\n');
}

// Each line is a paragraph: a line break alone shows in a comment but not in a file.
static void markdown_line(Page *page, Tone tone, const char *text) {
  text_add(page->out, page->in_paragraph ? "\n" : "");
  const char *after_digits = text + strspn(text, "0123456789");
  bool like_list = *text && (strchr("-+= ", *text) || string_starts_with(after_digits, ". ") ||
                             string_starts_with(after_digits, ") "));
  if (like_list) {
    text_printf(page->out, "&#%d;", *text++);
  }
  put_toned(page->out, tone, text);
  text_add_char(page->out, '\n');
}

static void markdown_table(Page *page, const Table *table, bool header) {
  (void)header; // Markdown has no table without one.
  Text *out = page->out;
  for (int c = 0; c < table->columns.count; c++) {
    text_add(out, "| ");
    put_escaped(out, table->columns.items[c].title);
    text_add_char(out, ' ');
  }
  text_add(out, "|\n");
  for (int c = 0; c < table->columns.count; c++) {
    text_add(out, table->columns.items[c].kind == COLUMN_NUMBER ? "|--:" : "|:--");
  }
  text_add(out, "|\n");
  for (int r = 0; r < table->rows.count; r++) {
    const TableRow *row = &table->rows.items[r];
    for (int c = 0; c < table->columns.count; c++) {
      text_add(out, "| ");
      text_repeat(out, "&emsp;", c == 0 ? row->indent : 0);
      put_toned(out, row->tone, row->cells.items[c]);
      text_add_char(out, ' ');
    }
    text_add(out, "|\n");
  }
}

void write_markdown(const Tree *report, const Style *style, Text *out) {
  static const Markup markup = {markdown_heading, markdown_line, markdown_table,
                                .tight_headings = false};
  page_write(report, style, &markup, out);
}
