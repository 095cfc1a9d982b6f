// Each budget beside its figure.
#include "report/checks/budget.h"
#include "report/pages/topics/topics.h"

void section_budget(Page *page, const Tree *report) {
  const Tree *budget = tree_get(report, "budget");
  Table *table = table_new(page);
  table_column(table, "Budget", COLUMN_NAME);
  table_column(table, "Value", COLUMN_NUMBER);
  table_column(table, "Limit", COLUMN_NUMBER);
  table_column(table, "Used", COLUMN_NUMBER);
  table_column(table, "Verdict", COLUMN_TEXT);
  for (const Tree *entry = budget->first; entry; entry = entry->next) {
    bool ok = tree_get_bool(entry, "ok");
    table_row(table, ok ? TONE_GOOD : TONE_BAD);
    table_figure(table, entry, "key");
    table_figure(table, entry, "value");
    table_figure(table, entry, "limit");
    table_share(table, tree_get_number(entry, "value"), tree_get_number(entry, "limit"));
    table_cellf(table, "%s%s", ok ? "ok" : "over by ",
                figure_text(page->arena, tree_get(entry, "over")));
  }
  page_table(page, table);
  for (const Tree *entry = budget->first; entry; entry = entry->next) {
    if (tree_first(tree_get(entry, "largest"))) {
      page_line(page, TONE_PLAIN, "Largest in %s: %s", tree_get_string(entry, "key"),
                budget_contributors_text(page->arena, entry));
    }
  }
}
