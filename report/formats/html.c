// One file that works offline. The sections are ordinary markup; the script of stdlib/html/ then
// draws the op table and the plots from a copy of the report.
#include "formats/json.h"
#include "report/formats/writers.h"
#include "report/pages/topics/topics.h"
#include "support/embedded.h"

static const char *const tone_classes[] = {[TONE_PLAIN] = "",
                                           [TONE_STRONG] = " class=\"strong\"",
                                           [TONE_FAINT] = " class=\"faint\"",
                                           [TONE_GOOD] = " class=\"good\"",
                                           [TONE_BAD] = " class=\"bad\""};

static void put_element(Text *out, const char *tag, const char *attributes, const char *text) {
  text_printf(out, "<%s%s>", tag, attributes);
  for (const char *at = text; *at; at++) {
    if (*at == '<' || *at == '>' || *at == '&') {
      text_add(out, *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;");
    } else {
      text_add_char(out, *at);
    }
  }
  text_printf(out, "</%s>", tag);
}

static void html_heading(Page *page, const char *text) {
  put_element(page->out, page->started ? "h2" : "h1", "", text);
}

static void html_line(Page *page, Tone tone, const char *text) {
  put_element(page->out, "p", tone_classes[tone], text);
}

static const char *alignment(const Table *table, int column) {
  return table->columns.items[column].kind == COLUMN_NUMBER ? " class=\"number\"" : "";
}

static void html_table(Page *page, const Table *table, bool header) {
  Text *out = page->out;
  text_add(out, "<div class=\"scroll\"><table>");
  if (header) {
    text_add(out, "<thead><tr>");
    for (int c = 0; c < table->columns.count; c++) {
      put_element(out, "th", alignment(table, c), table->columns.items[c].title);
    }
    text_add(out, "</tr></thead>");
  }
  text_add(out, "<tbody>\n");
  for (int r = 0; r < table->rows.count; r++) {
    const TableRow *row = &table->rows.items[r];
    text_printf(out, "<tr%s%s>", tone_classes[row->tone], row->rule_above ? " data-rule" : "");
    for (int c = 0; c < table->columns.count; c++) {
      const char *indent = c == 0 && row->indent > 0
                               ? string_format(page->arena, " style=\"--level:%d\"", row->indent)
                               : alignment(table, c);
      put_element(out, "td", indent, row->cells.items[c]);
    }
    text_add(out, "</tr>\n");
  }
  text_add(out, "</tbody></table></div>");
}

static void put_assets(Text *out, const char *extension) {
  for (int i = 0; i < embedded_file_count; i++) {
    const EmbeddedFile *file = &embedded_files[i];
    if (string_starts_with(file->path, "html/") && string_ends_with(file->path, extension)) {
      text_add_bytes(out, file->text, file->length);
    }
  }
}

void write_html(const Tree *report, const Style *style, Text *out) {
  static const Markup markup = {html_heading, html_line, html_table, .tight_headings = false};
  const char *net = tree_get_string(report, "net");
  text_add(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n");
  put_element(out, "title", "", *net ? string_printable(out->arena, net) : "netc");
  text_add(out, "\n<style>\n");
  put_assets(out, ".css");
  text_printf(out, "</style>\n</head>\n<body data-depth=\"%d\">\n<main>\n", style->depth);
  page_write(report, style, &markup, out);
  text_add(out, "\n</main>\n<script type=\"application/json\" id=\"report\">");
  json_write(report, (JsonStyle){.one_line = true, .for_script = true}, out);
  text_add(out, "</script>\n<script>\n\"use strict\";\n");
  put_assets(out, ".js");
  text_add(out, "main();\n</script>\n</body>\n</html>\n");
}
