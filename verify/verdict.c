// An element outside its bounds differs. Bounds that are wide prove little. Code that is held to
// its own reference is excused where they are the few ties and underflows of one group. If they are
// most of a tensor, or carry the rounding of several groups, their elements must match the
// reference closely, or else nothing can be told. Two models must always match closely, since they
// may well differ just where bounds are wide.
#include "verify/verdict.h"

#include <stdlib.h>

// A bound is wide from this share of its element's size on.
static const double WIDE_IN_A_GROUP = 0.1;
// A sum that all but cancels is shown to do so if its bound is this small beside its terms.
static const double CANCELLED = 1e-3;
// Two models may fall on either side of a tie in one of so many elements.
enum { ELEMENTS_PER_TIE = 1000 };

typedef struct {
  const Enclosure *enclosure, *slack;
  Tensor actual;
  bool strict; // Only bounds within the tolerance are narrow.
  bool between_models;
  double typical; // A size that neither a huge row nor a mask moves far.
  double largest, error, allowed;
  int64_t finite, infinite, narrow, wide;
  int64_t tied, unbounded;      // Of the unexplained elements.
  Verdict outside, unexplained; // The first of each.
} Judge;

static int compare_reals(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

// The lower quartile of the distinct finite magnitudes that are neither 0 nor exact, from a sample.
static double typical_magnitude(const Enclosure *enclosure, const Enclosure *slack) {
  enum { SAMPLES = 509 };
  double sizes[SAMPLES];
  int64_t count = shape_element_count(enclosure->type.shape);
  size_t taken = 0, distinct = 0;
  for (int64_t i = 0; i < count; i += (1 + count / SAMPLES) | 1) {
    double size = fabs(real_at(enclosure->type.dtype, enclosure->centre, i));
    bool exact = interval_is_point(enclosure_at(enclosure, i)) &&
                 (!slack || interval_is_point(enclosure_at(slack, i)));
    if (size > 0 && size < INFINITY && !exact) {
      sizes[taken++] = size;
    }
  }
  qsort(sizes, taken, sizeof *sizes, compare_reals);
  for (size_t i = 0; i < taken; i++) {
    if (distinct == 0 || sizes[i] != sizes[distinct - 1]) {
      sizes[distinct++] = sizes[i];
    }
  }
  return distinct > 0 ? sizes[distinct / 4] : 0;
}

static double distance(double a, double b) {
  return a == b || (isnan(a) && isnan(b)) ? 0 : isfinite(a - b) ? fabs(a - b) : INFINITY;
}

// The values that lie within the other form's reach of these.
static Interval with_slack(Interval ends, Interval other, double actual) {
  if (interval_is_point(other) || interval_is_anything(ends)) {
    return ends;
  }
  if (interval_is_anything(other)) {
    return ANYTHING;
  }
  return (Interval){ends.low - distance(other.high, actual),
                    ends.high + distance(actual, other.low)};
}

static void note(Verdict *first, Finding finding, int64_t element, double actual, double expected,
                 double bound) {
  if (first->finding == AGREES) {
    *first = (Verdict){.finding = finding,
                       .element = element,
                       .actual = actual,
                       .expected = expected,
                       .bound = bound};
  }
}

static void judge_element(Judge *j, int64_t place, int64_t index) {
  const Enclosure *enclosure = j->enclosure;
  DType dtype = enclosure->type.dtype;
  bool is_float = dtype_is_float(dtype);
  double centre = real_at(dtype, enclosure->centre, place),
         actual = real_at(j->actual.type.dtype, j->actual.data, index);
  Interval ends = enclosure_at(enclosure, place);
  ends = j->slack ? with_slack(ends, enclosure_at(j->slack, index), actual) : ends;
  double error = distance(actual, centre),
         bound = fmax(distance(ends.low, centre), distance(ends.high, centre));
  bool inside = interval_holds(ends, actual);
  if (!is_float && interval_is_point(ends) && !dtype_is_float(j->actual.type.dtype)) {
    inside = element_as_integer(dtype, enclosure->centre, place) ==
             element_as_integer(j->actual.type.dtype, j->actual.data, index);
  }
  if (!inside) {
    note(&j->outside, DIFFERS, place, actual, centre, bound);
  }
  j->finite += isfinite(centre);
  j->infinite += isinf(centre) != 0;
  j->largest = isfinite(centre) && fabs(centre) > j->largest ? fabs(centre) : j->largest;
  j->error = error > j->error && (isfinite(error) || !inside) ? error : j->error;
  j->allowed = bound > j->allowed && isfinite(bound) ? bound : j->allowed;

  double size = is_float && isfinite(centre) ? fabs(centre) + j->typical : 0;
  bool cancelled =
      is_float && WIDE_IN_A_GROUP * fabs(centre) <= bound && bound <= CANCELLED * enclosure->scale;
  bool underflows =
      (is_float && bound > 0 && bound <= underflow_threshold(dtype) / unit_roundoff(dtype)) ||
      (!j->strict && isfinite(ends.low) != isfinite(ends.high) && (isinf(actual) || isinf(centre)));
  if (underflows) {
    return;
  }
  if (bound <= (j->strict ? AGREEMENT_TOLERANCE : WIDE_IN_A_GROUP) * size || cancelled) {
    j->narrow += !is_float || (isfinite(centre) && centre != 0);
    return;
  }
  j->wide++;
  if (error > AGREEMENT_TOLERANCE * size) {
    note(&j->unexplained, CANNOT_TELL, place, actual, centre, bound);
    *(isfinite(bound) && isfinite(error) ? &j->tied : &j->unbounded) += 1;
  }
}

static bool excuses_wide_bounds(const Judge *j, int64_t count) {
  if (j->enclosure->piled_up || (j->slack && j->slack->piled_up) || j->wide > j->narrow) {
    return false;
  }
  return !j->between_models || (j->unbounded == 0 && j->tied <= count / ELEMENTS_PER_TIE);
}

static Verdict judge_all(Judge j, Cut cut) {
  Shape whole = j.enclosure->type.shape, part = j.actual.type.shape;
  int64_t count = shape_element_count(part);
  j.typical = typical_magnitude(j.enclosure, j.slack);
  Odometer at = odometer_within(whole, count == shape_element_count(whole) ? whole : part, cut);
  for (int64_t i = 0; i < count; i++, odometer_advance(&at)) {
    judge_element(&j, at.offsets[0], i);
  }
  Verdict verdict = j.outside;
  if (verdict.finding == AGREES && count > 0 && j.finite == 0) {
    verdict = (Verdict){
        .finding = CANNOT_TELL, .nothing_is_finite = true, .all_infinite = j.infinite == count};
  } else if (verdict.finding == AGREES && !excuses_wide_bounds(&j, count)) {
    verdict = j.unexplained;
  }
  verdict.dtype = j.enclosure->type.dtype;
  verdict.error = j.error / (j.largest > 0 ? j.largest : 1);
  verdict.allowed = j.allowed / (j.largest > 0 ? j.largest : 1);
  return verdict;
}

Verdict judge(const Enclosure *enclosure, Tensor actual, Cut cut) {
  return judge_all((Judge){enclosure, .actual = actual, .strict = enclosure->piled_up}, cut);
}

Verdict judge_other_model(const Enclosure *enclosure, Tensor actual, Cut cut,
                          const Enclosure *slack) {
  return judge_all((Judge){enclosure, slack, actual, .strict = true, .between_models = true}, cut);
}

bool starts_within(const Enclosure *enclosure, Tensor actual) {
  enum { SAMPLES = 61 };
  int64_t count = shape_element_count(actual.type.shape);
  bool within = actual.type.dtype == enclosure->type.dtype &&
                count == shape_element_count(enclosure->type.shape);
  for (int64_t i = 0; within && i < count; i += 1 + count / SAMPLES) {
    within = interval_holds(enclosure_at(enclosure, i), real_at(actual.type.dtype, actual.data, i));
  }
  return within;
}

void verdict_merge(Verdict *verdict, Verdict other) {
  double error = fmax(verdict->error, other.error), allowed = fmax(verdict->allowed, other.allowed);
  *verdict = other.finding > verdict->finding ? other : *verdict;
  verdict->error = error;
  verdict->allowed = allowed;
}
