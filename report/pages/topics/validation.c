// The evidence that the counts are true: the sums for each kind of op, every failure, the verdict.
#include "report/pages/topics/topics.h"

#include "support/map.h"

typedef struct {
  const char *op;
  int rows, failures;
  Wide counted, executed;
} Kind;

static bool is_ok(const Tree *map) {
  return tree_get(map, "ok")->truth;
}

static Wide integer_at(const Tree *map, const char *key) {
  return tree_get(map, key)->integer;
}

static const char *op_in_phase(Arena *arena, const Tree *row) {
  const char *op = tree_get_string(row, "op"), *phase = tree_get_string(row, "phase");
  return string_equal(phase, "forward") ? op : string_format(arena, "%s, %s", op, phase);
}

static void add_row(Table *table, const char *name, const Kind *kind, int indent) {
  table_row(table, kind->failures ? TONE_BAD : TONE_PLAIN)->indent = indent;
  table_cell(table, name);
  table_cellf(table, "%d", kind->rows);
  table_cell(table, wide_grouped_text(table->arena, kind->counted));
  table_cell(table, wide_grouped_text(table->arena, kind->executed));
  table_cell(table, kind->failures ? "DIFFERENT" : "equal");
}

static void add_to_kind(Kind *kind, const Tree *row) {
  kind->rows++;
  kind->failures += !is_ok(row);
  kind->counted += integer_at(row, "counted_flops");
  kind->executed += integer_at(row, "executed_flops");
}

static void add_failed_rows(Table *table, const Tree *ops, const char *op) {
  for (const Tree *row = tree_first(ops); row; row = row->next) {
    if (!is_ok(row) && string_equal(op_in_phase(table->arena, row), op)) {
      Kind one = {0};
      add_to_kind(&one, row);
      add_row(table, tree_get_string(row, "name"), &one, 1);
    }
  }
}

// Gives the total.
static Kind show_kinds(Page *page, const Tree *ops) {
  Arena *arena = page->arena;
  LIST(Kind *) kinds = {0};
  Map by_op = {0};
  Kind total = {0};
  for (const Tree *row = tree_first(ops); row; row = row->next) {
    const char *op = op_in_phase(arena, row);
    Kind *kind = map_get(&by_op, op);
    if (!kind) {
      kind = NEW(arena, Kind);
      kind->op = op;
      map_put(arena, &by_op, op, kind);
      list_push(arena, &kinds, kind);
    }
    add_to_kind(kind, row);
    add_to_kind(&total, row);
  }
  Table *table = table_new(page);
  table_column(table, "op", COLUMN_NAME);
  table_column(table, "calls", COLUMN_NUMBER);
  table_column(table, "FLOPs counted", COLUMN_NUMBER);
  table_column(table, "FLOPs executed", COLUMN_NUMBER);
  table_column(table, "", COLUMN_TEXT);
  for (int i = 0; i < kinds.count; i++) {
    add_row(table, kinds.items[i]->op, kinds.items[i], 0);
    if (kinds.items[i]->failures > 0) {
      add_failed_rows(table, ops, kinds.items[i]->op);
    }
  }
  add_row(table, "total", &total, 0);
  table->rows.items[table->rows.count - 1].rule_above = true;
  page_table(page, table);
  return total;
}

static void show_outputs(Page *page, const Tree *validation) {
  const Tree *outputs = tree_get(validation, "outputs");
  double tolerance = tree_get_number(validation, "tolerance");
  int failed = 0, sensitive = 0;
  for (const Tree *output = tree_first(outputs); output; output = output->next) {
    double error = tree_get_number(output, "error");
    sensitive += error > tolerance;
    if (!is_ok(output)) {
      failed++;
      page_line(page, TONE_BAD, "Its '%s' is off by %.2g of the largest value; %.2g is allowed.",
                tree_get_string(output, "name"), error, tree_get_number(output, "allowed"));
    }
  }
  if (failed == 0 && sensitive == 0) {
    page_line(page, TONE_PLAIN,
              "Its outputs agree with the reference's, to %.2g of the largest value.",
              tree_get_number(validation, "max_error"));
  } else if (failed == 0 && sensitive == outputs->count) {
    page_line(page, TONE_PLAIN,
              "Its outputs differ from the reference's by %.2g of the largest value. They are so "
              "sensitive to rounding that they could be checked only loosely.",
              tree_get_number(validation, "max_error"));
  } else if (failed == 0) {
    page_line(page, TONE_PLAIN,
              "Of its %d outputs, %d agree with the reference's to %g of the largest value. The "
              "others are so sensitive to rounding that they could be checked only loosely.",
              outputs->count, outputs->count - sensitive, tolerance);
  }
}

void section_validation(Page *page, const Tree *report) {
  const Tree *validation = tree_get(report, "validation");
  page_heading(page, "Validation");
  Kind total = show_kinds(page, tree_get(validation, "ops"));
  if (total.failures > 0) {
    page_line(page, TONE_BAD, "Counted and executed FLOPs differ on %d of %d ops.", total.failures,
              total.rows);
  } else {
    page_line(page, TONE_PLAIN, "The reference loops execute exactly the counted FLOPs, op by op.");
  }
  Wide tuned = integer_at(validation, "tuned_flops");
  const char *ratio = total.counted > 0 ? string_format(page->arena, ", %.2f× the count",
                                                        (double)tuned / (double)total.counted)
                                        : "";
  page_line(page, TONE_PLAIN, "The tuned code executes %s%s.",
            wide_grouped_text(page->arena, tuned), ratio);
  show_outputs(page, validation);
  const Tree *too_fast = tree_first(tree_get(validation, "too_fast"));
  if (!too_fast) {
    page_line(page, TONE_PLAIN, "No group runs faster than this machine can.");
  }
  for (; too_fast; too_fast = too_fast->next) {
    page_line(page, TONE_BAD, "'%s' would have run faster than this machine can.",
              too_fast->string);
  }
  page_line(page, is_ok(validation) ? TONE_GOOD : TONE_BAD, "Validation %s.",
            is_ok(validation) ? "passed" : "FAILED");
}
