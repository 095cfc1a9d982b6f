// What a run gave.
#include "report/pages/topics/topics.h"

static const char *number_text(Arena *arena, const Tree *number) {
  if (!number) {
    return "";
  }
  return number->kind == TREE_REAL ? string_format(arena, "%.5g", number->real)
                                   : tree_text(arena, number);
}

void section_results(Page *page, const Tree *report) {
  static const char *const statistics[] = {"min", "mean", "max"};
  Arena *arena = page->arena;
  Table *table = table_new(page);
  table_column(table, "output", COLUMN_NAME);
  table_column(table, "type", COLUMN_TEXT);
  for (int i = 0; i < COUNT_OF(statistics); i++) {
    table_column(table, statistics[i], COLUMN_NUMBER);
  }
  table_column(table, "first values", COLUMN_TEXT);
  for (const Tree *output = tree_first(tree_get(report, "results")); output;
       output = output->next) {
    table_row(table, TONE_PLAIN);
    table_cell(table, tree_get_string(output, "name"));
    table_cellf(table, "%s%s", tree_get_string(output, "dtype"),
                tree_text(arena, tree_get(output, "shape")));
    for (int i = 0; i < COUNT_OF(statistics); i++) {
      table_cell(table, number_text(arena, tree_get(output, statistics[i])));
    }
    StringList first = {0};
    for (const Tree *value = tree_first(tree_get(output, "first")); value; value = value->next) {
      list_push(arena, &first, number_text(arena, value));
    }
    table_cell(table, string_join(arena, first.items, first.count, ", "));
  }
  page_table(page, table);
  page_line(page, TONE_FAINT, "Computed with %s math.", tree_get_string(report, "math"));
}
