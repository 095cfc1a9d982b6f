// What rows say in words: their working under `--explain`, a convention's notes, and the ops that
// were not counted.
#include "report/figures.h"
#include "report/pages/topics/topics.h"
#include "support/map.h"

static void working_table(Page *page, const Tree *report, const ReportPhase *phase, bool titled) {
  Table *table = table_new(page);
  table_column(table, "Name", COLUMN_NAME);
  table_column(table, "Figure", COLUMN_TEXT);
  table_column(table, "Working", COLUMN_TEXT);
  for (const Tree *row = tree_first(tree_get(phase->tree, "ops")); row; row = row->next) {
    const Tree *working = tree_get(row, "explain");
    for (const Tree *line = tree_first(working); line; line = line->next) {
      const Tree *figure = tree_get(row, line->key);
      table_row(table, TONE_PLAIN);
      table_cell(table, line == working->first ? tree_get_string(row, "name") : "");
      table_cell(table, string_equal(line->key, "count")  ? tree_get_string(report, "convention")
                        : string_equal(line->key, "macs") ? "MACs"
                                                          : "FLOPs");
      bool trivial = string_equal(line->string, tree_text(page->arena, figure));
      table_cellf(table, "%s%s%s", trivial ? "" : line->string, trivial ? "" : " = ",
                  figure_text(page->arena, figure));
    }
  }
  if (table->rows.count > 0 && titled) {
    page_heading(page, "%s, explained", phase->title);
  }
  page_table(page, table);
}

void section_working(Page *page, const Tree *report) {
  ReportPhases phases = report_phases(page->arena, report);
  for (int i = 0; i < phases.count; i++) {
    working_table(page, report, &phases.items[i], phases.count > 1);
  }
}

// The rows that have the same text under one key.
typedef struct {
  const char *text, *first_name;
  int rows;
} Kind;

typedef LIST(Kind *) Kinds;

static Kinds kinds_of(Arena *arena, const Tree *rows, const char *key) {
  Kinds kinds = {0};
  Map by_text = {0};
  for (const Tree *row = tree_first(rows); row; row = row->next) {
    const char *text = tree_get_string(row, key);
    if (*text == '\0') {
      continue;
    }
    Kind *kind = map_get(&by_text, text);
    if (!kind) {
      kind = NEW(arena, Kind);
      *kind = (Kind){.text = text, .first_name = tree_get_string(row, "name")};
      map_put(arena, &by_text, text, kind);
      list_push(arena, &kinds, kind);
    }
    kind->rows++;
  }
  return kinds;
}

static void phase_notes(Page *page, const Tree *phase, const char *where) {
  Kinds notes = kinds_of(page->arena, tree_get(phase, "ops"), "note");
  for (int i = 0; i < notes.count; i++) {
    const Kind *note = notes.items[i];
    const char *others =
        note->rows > 1 ? string_format(page->arena, " and %d more", note->rows - 1) : "";
    page_line(page, TONE_PLAIN, "Note on %s%s%s: %s", note->first_name, others, where, note->text);
  }
  Kinds ops = kinds_of(page->arena, tree_get(phase, "uncounted"), "op");
  Text list = text_new(page->arena);
  for (int i = 0; i < ops.count; i++) {
    text_printf(&list, "%s%s (%d)", i ? ", " : "", ops.items[i]->text, ops.items[i]->rows);
  }
  if (ops.count > 0) {
    page_line(page, TONE_BAD, "Uncounted%s: %s", where, list.bytes);
  }
}

void section_notes(Page *page, const Tree *report) {
  ReportPhases phases = report_phases(page->arena, report);
  for (int i = 0; i < phases.count; i++) {
    const char *where = i == 0 ? "" : string_format(page->arena, " (%s)", phases.items[i].key);
    phase_notes(page, phases.items[i].tree, where);
  }
}
