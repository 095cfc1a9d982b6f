// The reference loops of each primitive, against values worked out by hand or by brute force.
#include "tests/harness.h"

#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"
#include "ir/ops/products.h"
#include "ir/ops/windows.h"
#include "tests/plan/plain_rig.h"

#include <math.h>

static Shape dims(Ints sizes) {
  return shape_from_ints(test_arena(), sizes);
}

typedef struct {
  const char *name;
  Combine combine;
  DType dtype;
  double x[8], expected[2];
} Reduction;

// Over the first and last axes of [2, 2, 2]: elements 0, 1, 4, 5 and elements 2, 3, 6, 7.
static const Reduction reductions[] = {
    {"a sum loses no small term", COMBINE_SUM, DTYPE_F32, {1e8, 1, 1, 2, -1e8, 1, 3, 4}, {2, 10}},
    {"product", COMBINE_PRODUCT, DTYPE_I32, {1, 2, 3, 4, 5, -6, 7, 8}, {-60, 672}},
    {"max", COMBINE_MAX, DTYPE_F64, {1, NAN, -3, -4, 5, 6, -2, -8}, {NAN, -2}},
    {"min", COMBINE_MIN, DTYPE_U8, {200, 2, 3, 255, 5, 6, 7, 8}, {2, 3}},
    {"the first of the largest", COMBINE_ARGMAX, DTYPE_F32, {1, 7, 0, 1, 7, 2, NAN, NAN}, {1, 2}},
    {"the first of the smallest", COMBINE_ARGMIN, DTYPE_I8, {1, 7, 0, 0, 7, -2, 0, 0}, {3, 0}},
};

static void reduces(void **state) {
  const Reduction *row = *state;
  PlainRig rig = plain_rig_new();
  Value *x = plain_rig_input(&rig, row->dtype, INTS(2, 2, 2), row->x);
  plain_rig_expect(&rig, ir_reduce(&rig.builder, row->combine, x, INTS(0, 2)), row->expected,
                   dtype_is_float(row->dtype) ? 6 : 0);
}

static void scans(void **state) {
  (void)state;
  PlainRig rig = plain_rig_new();
  Value *x = plain_rig_input(&rig, DTYPE_F32, INTS(3, 2), VALUES(1, 2, 3, 4, 5, 6));
  plain_rig_expect(&rig, ir_scan(&rig.builder, x, 0), VALUES(1, 2, 4, 6, 9, 12), 4);
}

static void top_breaks_ties_by_position(void **state) {
  (void)state;
  PlainRig rig = plain_rig_new();
  Value *x = plain_rig_input(&rig, DTYPE_F32, INTS(5), VALUES(4, 9, 4, 1, 9));
  plain_rig_expect(&rig, ir_apply(&rig.builder, &op_top_indices, (&(TopAttrs){.k = size_of(4)}), x),
                   VALUES(1, 4, 0, 2), 4 + 3 + 2 + 1);
}

static void a_view_reads_its_fill_outside(void **state) {
  (void)state;
  PlainRig rig = plain_rig_new();
  Value *x = plain_rig_input(&rig, DTYPE_I8, INTS(3), VALUES(1, 2, 3));
  ViewAttrs backwards = {dims(INTS(5)), dims(INTS(3)), INTS(-1), .fill = -INFINITY};
  plain_rig_expect(&rig, ir_view(&rig.builder, x, &backwards), VALUES(-128, 3, 2, 1, -128), 0);
}

static void overlapping_windows_add_up(void **state) {
  (void)state;
  PlainRig rig = plain_rig_new();
  // Windows of 3 at -1 and at 1.
  Value *y = plain_rig_input(&rig, DTYPE_F32, INTS(2, 3), VALUES(1, 2, 4, 8, 16, 32));
  ViewAttrs windows = {dims(INTS(5)), dims(INTS(-1)), INTS(2, 1), .overlaps = true};
  plain_rig_expect(&rig, ir_unview(&rig.builder, y, &windows), VALUES(2, 12, 16, 32, 0), 6);
}

static void gathers(void **state) {
  (void)state;
  PlainRig rig = plain_rig_new();
  Value *x = plain_rig_input(&rig, DTYPE_BOOL, INTS(3, 2), VALUES(0, 1, 1, 0, 0, 0));
  Value *index = plain_rig_input(&rig, DTYPE_I32, INTS(2, 2), VALUES(1, 0, 2, 1));
  plain_rig_expect(&rig, ir_gather(&rig.builder, x, 0, index), VALUES(1, 1, 0, 0), 0);
}

static void scatters_in_turn(void **state) {
  (void)state;
  for (int adds = 0; adds <= 1; adds++) {
    PlainRig rig = plain_rig_new();
    Value *x = plain_rig_input(&rig, DTYPE_F32, INTS(3), VALUES(1, 2, 3));
    Value *index = plain_rig_input(&rig, DTYPE_I64, INTS(3), VALUES(2, 0, 2));
    Value *updates = plain_rig_input(&rig, DTYPE_F32, INTS(3), VALUES(10, 20, 30));
    Value *y = ir_scatter(&rig.builder, adds ? COMBINE_SUM : COMBINE_REPLACE, x, 0, index, updates);
    plain_rig_expect(&rig, y, adds ? VALUES(21, 2, 43) : VALUES(20, 2, 30), adds ? 3 : 0);
  }
}

static void multiplies_integer_matrices(void **state) {
  (void)state;
  PlainRig rig = plain_rig_new();
  Value *a = plain_rig_input(&rig, DTYPE_I32, INTS(2, 2), VALUES(1, 2, 3, -4));
  Value *b = plain_rig_input(&rig, DTYPE_I32, INTS(2, 2), VALUES(5, 6, 7, 8));
  plain_rig_expect(&rig, ir_matmul(&rig.builder, a, b), VALUES(19, 22, -13, -14), 0);
}

// One spatial axis. The sizes lead the planner to each choice of vector loop.
typedef struct {
  const char *name;
  int64_t batch, groups, inputs, outputs; // Channels are per group.
  int64_t width, taps, stride, dilation, before, positions;
} Convolution;

static const Convolution convolutions[] = {
    {"many channels", 2, 1, 19, 37, 9, 3, 1, 1, 1, 9},
    {"a long row", 1, 2, 1, 2, 70, 3, 1, 2, 2, 70},
    {"depthwise and strided", 1, 21, 1, 1, 30, 5, 2, 1, 2, 15},
    {"the windows leave some out", 1, 1, 2, 2, 11, 2, 3, 1, 0, 3},
    {"a window wholly in the padding", 3, 1, 1, 1, 2, 1, 1, 1, 2, 6},
};

enum { IMAGE, FILTER, FEATURES, TENSORS };

// Adds every product of the other two tensors to `tensors[result]`.
static void convolve_by_definition(const Convolution *c, double **tensors, int result) {
  for (int64_t n = 0; n < c->batch; n++) {
    for (int64_t o = 0; o < c->groups * c->outputs; o++) {
      for (int64_t i = 0; i < c->inputs * c->positions * c->taps; i++) {
        int64_t input = i / (c->positions * c->taps), p = i / c->taps % c->positions,
                t = i % c->taps;
        int64_t column = p * c->stride + t * c->dilation - c->before;
        int64_t channel = (n * c->groups + o / c->outputs) * c->inputs + input;
        int64_t at[] = {channel * c->width + column, (o * c->inputs + input) * c->taps + t,
                        (n * c->groups * c->outputs + o) * c->positions + p};
        int a = (result + 1) % TENSORS, b = (result + 2) % TENSORS;
        if (column >= 0 && column < c->width) {
          tensors[result][at[result]] += tensors[a][at[a]] * tensors[b][at[b]];
        }
      }
    }
  }
}

static void convolves_in_three_directions(void **state) {
  const Convolution *c = *state;
  const Ints sizes[] = {INTS(c->batch, c->groups * c->inputs, c->width),
                        INTS(c->groups * c->outputs, c->inputs, c->taps),
                        INTS(c->batch, c->groups * c->outputs, c->positions)};
  const struct {
    const OpDef *op;
    int a, b;
  } directions[] = {[IMAGE] = {&op_convolve_transposed, FEATURES, FILTER},
                    [FILTER] = {&op_convolve_filter, IMAGE, FEATURES},
                    [FEATURES] = {&op_convolve, IMAGE, FILTER}};
  for (int result = 0; result < TENSORS; result++) {
    double *tensors[TENSORS];
    for (int t = 0; t < TENSORS; t++) {
      int64_t count = shape_element_count(dims(sizes[t]));
      tensors[t] = NEW_ARRAY(test_arena(), double, count);
      for (int64_t i = 0; t != result && i < count; i++) {
        tensors[t][i] = (double)((i * i + t) % 23 - 11);
      }
    }
    convolve_by_definition(c, tensors, result);
    PlainRig rig = plain_rig_new();
    int a = directions[result].a, b = directions[result].b;
    Value *first = plain_rig_input(&rig, DTYPE_F32, sizes[a], tensors[a]);
    Value *second = plain_rig_input(&rig, DTYPE_F32, sizes[b], tensors[b]);
    ConvolveAttrs attrs = {dims(sizes[result]),   INTS(c->stride), INTS(c->dilation),
                           dims(INTS(c->before)), c->groups,       DTYPE_F32};
    plain_rig_expect(&rig, ir_apply(&rig.builder, directions[result].op, &attrs, first, second),
                     tensors[result],
                     2 * shape_element_count(dims(sizes[FEATURES])) * c->inputs * c->taps);
  }
}

// −128 · 255 + 127 · 200, which no byte holds.
static void sums_bytes_in_a_wider_type(void **state) {
  (void)state;
  PlainRig rig = plain_rig_new();
  Value *a = plain_rig_input(&rig, DTYPE_I8, INTS(2), VALUES(-128, 127));
  Value *b = plain_rig_input(&rig, DTYPE_U8, INTS(2), VALUES(255, 200));
  ContractAttrs dot = {
      .loops = dims(INTS(2)), .a_loops = INTS(0), .b_loops = INTS(0), .sum = DTYPE_I32};
  plain_rig_expect(&rig, ir_apply(&rig.builder, &op_contract, &dot, a, b), VALUES(-7240), 0);
  dot.sum = DTYPE_I8;
  ir_apply(&rig.builder, &op_contract, &dot, a, b);
  assert_contains(test_messages(rig.builder.diags), "cannot sum products of i16 in i8");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(scans),
      cmocka_unit_test(top_breaks_ties_by_position),
      cmocka_unit_test(a_view_reads_its_fill_outside),
      cmocka_unit_test(overlapping_windows_add_up),
      cmocka_unit_test(gathers),
      cmocka_unit_test(scatters_in_turn),
      cmocka_unit_test(multiplies_integer_matrices),
      cmocka_unit_test(sums_bytes_in_a_wider_type),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(reduces, reductions) +
         run_rows(convolves_in_three_directions, convolutions);
}
