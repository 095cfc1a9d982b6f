// The stretch is cut into runs on each of which the formula is a plain polynomial: it is halved
// around the place where a minimum changes sides, and dealt out by remainders where a quotient
// rounds. A polynomial's sum follows from its first few values.
#include "ir/sizes/series.h"

#include "ir/sizes/polynomial.h"

enum { HIGHEST_DEGREE = 8, SHORT_RUN = HIGHEST_DEGREE + 1, MOST_RUNS = 1 << 20 };
enum { NO_DEGREE = -1 };

typedef struct {
  Wide first, stride, count;
} Run;

typedef struct Survey {
  Calc *calc;
  const Polynomial *formula;
  void (*visit)(struct Survey *survey, Run run, int degree);
  int64_t runs;
  Wide period; // Asked for by a quotient that has no degree, or 0 for halves.
  Wide sum;
  Extremes extremes;
} Survey;

static Wide point(Run run, Wide index) {
  return run.first + index * run.stride;
}

static Wide value_at(const Survey *survey, const Polynomial *p, Run run, Wide index) {
  return size_substitute(survey->calc, (Size){.polynomial = p}, size_of(point(run, index))).value;
}

// Turns the first values of a polynomial into its differences of order 0, 1, 2…
static void take_differences(Wide *values, int degree) {
  for (int order = 1; order <= degree; order++) {
    for (int i = degree; i >= order; i--) {
      values[i] = wide_sub(values[i], values[i - 1]);
    }
  }
}

static int degree_of(Survey *survey, const Polynomial *p, Run run);

static Wide lead_at(const Survey *survey, const Atom *atom, Run run, Wide index) {
  return wide_sub(value_at(survey, atom->left, run, index),
                  value_at(survey, atom->right, run, index));
}

// A line keeps its sign if both ends have it, and a curve if all its differences do.
static int extreme_degree(const Survey *survey, const Atom *atom, Run run, int left, int right) {
  int degree = left > right ? left : right;
  Wide leads[HIGHEST_DEGREE + 1];
  for (int i = 0; i <= degree; i++) {
    leads[i] = lead_at(survey, atom, run, degree == 1 ? i * (run.count - 1) : i);
  }
  take_differences(leads, degree == 1 ? 0 : degree);
  bool left_leads = true, right_leads = true;
  for (int i = 0; i <= degree; i++) {
    left_leads = left_leads && leads[i] >= 0;
    right_leads = right_leads && leads[i] <= 0 && leads[i] != WIDE_OVERFLOW;
  }
  if (!left_leads && !right_leads) {
    return NO_DEGREE;
  }
  return left_leads == (atom->kind == ATOM_MAX) ? left : right;
}

static Wide magnitude(Wide value) {
  return value < 0 ? wide_sub(0, value) : value;
}

// Of a line over a constant. Halving finds each change of the quotient, which is less work than a
// run for each remainder only if the changes are few.
static int quotient_degree(Survey *survey, const Atom *atom, Run run) {
  Wide divisor = value_at(survey, atom->right, run, 0);
  Wide start = value_at(survey, atom->left, run, 0);
  Wide slope = wide_sub(value_at(survey, atom->left, run, 1), start);
  Wide changes = wide_sub(wide_div(value_at(survey, atom->left, run, run.count - 1), divisor),
                          wide_div(start, divisor));
  if (changes == WIDE_OVERFLOW || slope == WIDE_OVERFLOW) {
    return NO_DEGREE;
  }
  if (changes == 0) {
    return 0;
  }
  Wide period = magnitude(divisor) / wide_gcd(magnitude(slope), magnitude(divisor));
  if (period == 1) {
    return 1;
  }
  enum { RUNS_FOR_A_CHANGE = 16 };
  survey->period =
      period < run.count && period / RUNS_FOR_A_CHANGE < magnitude(changes) ? period : 0;
  return NO_DEGREE;
}

static int atom_degree(Survey *survey, const Atom *atom, Run run) {
  if (atom->kind == ATOM_SYMBOL) {
    return 1;
  }
  int left = degree_of(survey, atom->left, run);
  int right = left == NO_DEGREE ? NO_DEGREE : degree_of(survey, atom->right, run);
  if (right == NO_DEGREE) {
    return NO_DEGREE;
  }
  if (atom->kind == ATOM_DECAY) {
    return left + right == 0 && degree_of(survey, atom->numerator, run) == 0 ? 0 : NO_DEGREE;
  }
  if (atom->kind != ATOM_FLOOR_DIV) {
    return extreme_degree(survey, atom, run, left, right);
  }
  if (right > 0) {
    return NO_DEGREE;
  }
  if (left <= 1) {
    return quotient_degree(survey, atom, run);
  }
  // A curve rounds alike everywhere if the divisor divides all its differences.
  Wide divisor = magnitude(value_at(survey, atom->right, run, 0));
  Wide values[HIGHEST_DEGREE + 1];
  for (int i = 0; i <= left; i++) {
    values[i] = value_at(survey, atom->left, run, i);
  }
  take_differences(values, left);
  for (int order = 1; order <= left; order++) {
    if (wide_mod(values[order], divisor) != 0) {
      survey->period = divisor > 1 && divisor < run.count ? divisor : 0;
      return NO_DEGREE;
    }
  }
  return left;
}

// As a polynomial in the index within the run, which is longer than any degree.
static int degree_of(Survey *survey, const Polynomial *p, Run run) {
  int highest = 0;
  for (int t = 0; t < p->count; t++) {
    int degree = 0;
    for (int a = 0; a < p->terms[t].degree; a++) {
      int more = atom_degree(survey, p->terms[t].atoms[a], run);
      degree += more;
      if (more == NO_DEGREE || degree > HIGHEST_DEGREE) {
        return NO_DEGREE;
      }
    }
    highest = degree > highest ? degree : highest;
  }
  return highest;
}

// Visits runs on which the degree is at most `highest`. False if there are too many.
static bool cut_into_runs(Survey *survey, Run run, int highest) {
  if (++survey->runs > MOST_RUNS) {
    return false;
  }
  if (run.count <= SHORT_RUN) {
    for (Wide i = 0; i < run.count; i++) {
      survey->visit(survey, (Run){point(run, i), 1, 1}, 0);
    }
    return true;
  }
  survey->period = 0;
  int degree = degree_of(survey, survey->formula, run);
  Wide period = survey->period, half = run.count / 2;
  if (degree != NO_DEGREE && degree <= highest) {
    survey->visit(survey, run, degree);
    return true;
  }
  if (period == 0) {
    return cut_into_runs(survey, (Run){run.first, run.stride, half}, highest) &&
           cut_into_runs(survey, (Run){point(run, half), run.stride, run.count - half}, highest);
  }
  bool done = true;
  for (Wide i = 0; done && i < period; i++) {
    Run part = {point(run, i), run.stride * period, (run.count - i - 1) / period + 1};
    done = cut_into_runs(survey, part, highest);
  }
  return done;
}

// Newton's formula: the difference of order k counts C(n, k + 1) times.
static void add_run(Survey *survey, Run run, int degree) {
  Wide differences[HIGHEST_DEGREE + 1];
  for (int i = 0; i <= degree; i++) {
    differences[i] = value_at(survey, survey->formula, run, i);
  }
  take_differences(differences, degree);
  Wide times = 1;
  for (int order = 0; order <= degree; order++) {
    times = wide_div(wide_mul(times, run.count - order), order + 1);
    if (differences[order] != 0) {
      survey->sum = wide_add(survey->sum, wide_mul(times, differences[order]));
    }
  }
}

// Term by term, so that their periods do not multiply.
Wide size_sum_over(Calc *calc, Size formula, Stretch stretch) {
  if (!formula.polynomial) {
    return wide_mul(formula.value, stretch.count);
  }
  Survey survey = {.calc = calc, .visit = add_run};
  for (int t = 0; t < formula.polynomial->count; t++) {
    survey.formula = &(Polynomial){1, &formula.polynomial->terms[t]};
    if (!cut_into_runs(&survey, (Run){stretch.first, 1, stretch.count}, HIGHEST_DEGREE)) {
      return WIDE_OVERFLOW;
    }
  }
  return survey.sum;
}

static void compare_ends(Survey *survey, Run run, int degree) {
  Extremes *found = &survey->extremes;
  for (int end = 0; end <= degree; end++) {
    Wide index = end * (run.count - 1), value = value_at(survey, survey->formula, run, index);
    if (value < found->least) {
      found->least = value;
      found->least_at = (int64_t)point(run, index);
    }
    if (value > found->most) {
      found->most = value;
      found->most_at = (int64_t)point(run, index);
    }
  }
}

Extremes size_extremes_over(Calc *calc, Size formula, Stretch stretch) {
  if (!formula.polynomial) {
    return (Extremes){formula.value, formula.value, stretch.first, stretch.first};
  }
  Survey survey = {.calc = calc,
                   .formula = formula.polynomial,
                   .visit = compare_ends,
                   .extremes = {.least = WIDE_MAX, .most = WIDE_OVERFLOW}};
  bool found = cut_into_runs(&survey, (Run){stretch.first, 1, stretch.count}, 1) &&
               survey.extremes.least != WIDE_OVERFLOW;
  return found ? survey.extremes : (Extremes){.least = WIDE_OVERFLOW, .most = WIDE_OVERFLOW};
}
