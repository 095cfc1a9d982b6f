// The matrices of Winograd's minimal filtering, F(outputs, taps), by Cook and Toom's construction:
// polynomials are evaluated at outputs + taps − 1 points, the last of them infinity, multiplied
// there, and interpolated.
//
// With a stride, the taps fall into phases that each meet pixels of their own, at stride 1.
#include "plan/cpu/contraction/algorithms.h"

#include <assert.h>
#include <math.h>

// With more points, the rounding errors grow too large.
enum { MOST_ROOTS = 8 };

// By the number of points. Those near 1 round least, and pairs of opposite sign share their sums.
static const double finite_points[MOST_ROOTS + 1][MOST_ROOTS - 1] = {
    [3] = {1, -1},
    [4] = {0, 1, -1},
    [5] = {M_SQRT1_2, -M_SQRT1_2, M_SQRT2, -M_SQRT2},
    [6] = {0, M_SQRT1_2, -M_SQRT1_2, M_SQRT2, -M_SQRT2},
    [7] = {0.5, -0.5, 1, -1, 2, -2},
    [8] = {0, 0.5, -0.5, 1, -1, 2, -2},
};

// The coefficients of the product of x − p over all points but number `without`.
static void expand_roots(const double *points, int count, int without, float *coefficients) {
  double product[MAX_POINTS] = {1};
  for (int i = 0; i < count; i++) {
    for (int power = count; i != without && power >= 0; power--) {
      product[power] = (power > 0 ? product[power - 1] : 0) - points[i] * product[power];
    }
  }
  for (int power = 0; power <= count; power++) {
    coefficients[power] = fabs(product[power]) < 1e-9 ? 0 : (float)product[power];
  }
}

static Minimal cook_toom(int outputs, int taps) {
  int count = outputs + taps - 1, finite = count - 1;
  assert(count <= MOST_ROOTS);
  const double *points = finite_points[count];
  Minimal result = {.input = {.rows = count, .columns = count},
                    .filter = {.rows = count, .columns = taps},
                    .output = {.rows = outputs, .columns = count}};
  for (int i = 0; i < finite; i++) {
    expand_roots(points, finite, i, result.input.at[i]);
    double scale = 1;
    for (int other = 0; other < finite; other++) {
      scale *= other == i ? 1 : points[i] - points[other];
    }
    for (int tap = 0; tap < taps; tap++) {
      result.filter.at[i][tap] = (float)(pow(points[i], tap) / scale);
    }
    for (int output = 0; output < outputs; output++) {
      result.output.at[output][i] = (float)pow(points[i], output);
    }
  }
  expand_roots(points, finite, -1, result.input.at[finite]);
  result.filter.at[finite][taps - 1] = 1;
  result.output.at[outputs - 1][finite] = 1;
  return result;
}

int64_t most_filtered_outputs(int64_t taps, int64_t stride) {
  if (taps <= stride || taps >= MAX_POINTS) {
    return 1;
  }
  return smaller((MAX_POINTS - taps) / stride + 1, MOST_ROOTS + 1 - divide_up(taps, stride));
}

// Adds the points of `part`, whose pixels and taps are `stride` apart from `pixel` and `tap` on,
// and whose outputs start at `output`.
static void add_points(Minimal *whole, const Minimal *part, int pixel, int tap, int stride,
                       int output) {
  for (int i = 0; i < part->input.rows; i++) {
    int64_t point = whole->input.rows++;
    for (int j = 0; j < part->input.columns; j++) {
      whole->input.at[point][pixel + j * stride] = part->input.at[i][j];
    }
    for (int j = 0; j < part->filter.columns; j++) {
      whole->filter.at[point][tap + j * stride] = part->filter.at[i][j];
    }
    for (int j = 0; j < part->output.rows; j++) {
      whole->output.at[output + j][point] = part->output.at[j][i];
    }
  }
  whole->filter.rows = whole->output.columns = whole->input.rows;
}

Minimal minimal_filtering(int outputs, int taps, int stride) {
  Minimal whole = {.input = {.columns = (outputs - 1) * stride + taps},
                   .filter = {.columns = taps},
                   .output = {.rows = outputs}};
  for (int phase = 0; phase < stride; phase++) {
    int phase_taps = (int)divide_up(taps - phase, stride);
    // Where there is nothing to save, each product is a point.
    int together = phase_taps == 1 ? 1 : outputs;
    int part_taps = outputs == 1 ? 1 : phase_taps;
    Minimal part = cook_toom(together, part_taps);
    for (int output = 0; output < outputs; output += together) {
      for (int tap = phase; tap < taps; tap += part_taps * stride) {
        add_points(&whole, &part, output * stride + tap, tap, stride, output);
      }
    }
  }
  return whole;
}
