// Sums and products of polynomials, and their text.
#include "ir/sizes/polynomial.h"

#include "support/text.h"

#include <stdlib.h>
#include <string.h>

// Far above any real model's, and keeps repeated squaring from filling the memory.
enum { HIGHEST_DEGREE = 128 };

// Graded lexicographic order, which multiplication preserves.
static int compare_monomials(const void *first, const void *second) {
  const Monomial *a = first;
  const Monomial *b = second;
  if (a->degree != b->degree) {
    return b->degree - a->degree;
  }
  for (int i = 0; i < a->degree; i++) {
    int order = a->atoms[i] == b->atoms[i] ? 0 : strcmp(a->atoms[i]->text, b->atoms[i]->text);
    if (order != 0) {
      return order;
    }
  }
  return 0;
}

static bool too_long(const Calc *calc, int64_t term_count) {
  return calc->term_limit > 0 && term_count > calc->term_limit;
}

// Sorts and merges the terms in place.
static const Polynomial *from_terms(Calc *calc, Monomial *terms, int count) {
  qsort(terms, (size_t)count, sizeof *terms, compare_monomials);
  int kept = 0;
  for (int i = 0; i < count;) {
    Monomial sum = terms[i++];
    for (; i < count && compare_monomials(&sum, &terms[i]) == 0; i++) {
      sum.coefficient = wide_add(sum.coefficient, terms[i].coefficient);
    }
    if (sum.coefficient == WIDE_OVERFLOW || sum.degree > HIGHEST_DEGREE) {
      return NULL;
    }
    if (sum.coefficient != 0) {
      terms[kept++] = sum;
    }
  }
  if (too_long(calc, kept)) {
    return NULL;
  }
  Polynomial *p = NEW(calc->arena, Polynomial);
  *p = (Polynomial){kept, terms};
  return p;
}

static const Polynomial *from_term(Calc *calc, Monomial term) {
  return from_terms(calc, COPY_ARRAY(calc->arena, Monomial, &term, 1), 1);
}

const Polynomial *polynomial_constant(Calc *calc, Wide value) {
  return from_term(calc, (Monomial){.coefficient = value});
}

const Polynomial *polynomial_of_atom(Calc *calc, Atom atom) {
  const Atom *kept = COPY_ARRAY(calc->arena, Atom, &atom, 1);
  return from_term(calc, (Monomial){1, 1, COPY_ARRAY(calc->arena, const Atom *, &kept, 1)});
}

static const Polynomial *add_signed(Calc *calc, const Polynomial *a, const Polynomial *b,
                                    int sign) {
  if (!a || !b) {
    return NULL;
  }
  Monomial *terms = NEW_ARRAY(calc->arena, Monomial, a->count + b->count);
  for (int i = 0; i < a->count; i++) {
    terms[i] = a->terms[i];
  }
  for (int i = 0; i < b->count; i++) {
    terms[a->count + i] = b->terms[i];
    terms[a->count + i].coefficient *= sign;
  }
  return from_terms(calc, terms, a->count + b->count);
}

const Polynomial *polynomial_add(Calc *calc, const Polynomial *a, const Polynomial *b) {
  return add_signed(calc, a, b, 1);
}

const Polynomial *polynomial_sub(Calc *calc, const Polynomial *a, const Polynomial *b) {
  return add_signed(calc, a, b, -1);
}

static Monomial multiply_monomials(Arena *arena, Monomial a, Monomial b) {
  const Atom **atoms = NEW_ARRAY(arena, const Atom *, a.degree + b.degree);
  for (int i = 0, j = 0; i + j < a.degree + b.degree;) {
    if (j == b.degree || (i < a.degree && strcmp(a.atoms[i]->text, b.atoms[j]->text) <= 0)) {
      atoms[i + j] = a.atoms[i];
      i++;
    } else {
      atoms[i + j] = b.atoms[j];
      j++;
    }
  }
  return (Monomial){wide_mul(a.coefficient, b.coefficient), a.degree + b.degree, atoms};
}

const Polynomial *polynomial_mul(Calc *calc, const Polynomial *a, const Polynomial *b) {
  if (!a || !b || too_long(calc, (int64_t)a->count * b->count) ||
      (int64_t)a->count * b->count > INT32_MAX) {
    return NULL;
  }
  Monomial *terms = NEW_ARRAY(calc->arena, Monomial, a->count * b->count);
  for (int i = 0; i < a->count; i++) {
    for (int j = 0; j < b->count; j++) {
      terms[i * b->count + j] = multiply_monomials(calc->arena, a->terms[i], b->terms[j]);
    }
  }
  return from_terms(calc, terms, a->count * b->count);
}

static const Polynomial *divide_monomials(Calc *calc, Monomial a, Monomial b) {
  const Atom **atoms = NEW_ARRAY(calc->arena, const Atom *, a.degree);
  int degree = 0;
  int matched = 0;
  for (int i = 0; i < a.degree; i++) {
    if (matched < b.degree && string_equal(a.atoms[i]->text, b.atoms[matched]->text)) {
      matched++;
    } else {
      atoms[degree++] = a.atoms[i];
    }
  }
  if (matched < b.degree || a.coefficient % b.coefficient != 0) {
    return NULL;
  }
  return from_term(calc, (Monomial){a.coefficient / b.coefficient, degree, atoms});
}

const Polynomial *polynomial_exact_div(Calc *calc, const Polynomial *a, const Polynomial *b) {
  if (!b || b->count == 0) {
    return NULL;
  }
  const Polynomial *quotient = polynomial_constant(calc, 0);
  while (a && quotient && a->count > 0) {
    const Polynomial *step = divide_monomials(calc, a->terms[0], b->terms[0]);
    quotient = polynomial_add(calc, quotient, step);
    a = polynomial_sub(calc, a, polynomial_mul(calc, step, b));
  }
  return a ? quotient : NULL;
}

bool polynomial_is_constant(const Polynomial *p) {
  return p->count == 0 || p->terms[0].degree == 0;
}

Wide polynomial_constant_term(const Polynomial *p) {
  return p->count > 0 && p->terms[p->count - 1].degree == 0 ? p->terms[p->count - 1].coefficient
                                                            : 0;
}

const Atom *polynomial_lone_atom(const Polynomial *p) {
  bool lone = p->count == 1 && p->terms[0].degree == 1 && p->terms[0].coefficient == 1;
  return lone ? p->terms[0].atoms[0] : NULL;
}

bool polynomial_equal(const Polynomial *a, const Polynomial *b) {
  if (a->count != b->count) {
    return false;
  }
  for (int i = 0; i < a->count; i++) {
    if (a->terms[i].coefficient != b->terms[i].coefficient ||
        compare_monomials(&a->terms[i], &b->terms[i]) != 0) {
      return false;
    }
  }
  return true;
}

// Only a sum that grows with each of its atoms is least where they are.
Wide polynomial_lower_bound(const Polynomial *p) {
  Wide bound = 0;
  for (int i = 0; i < p->count; i++) {
    const Monomial *term = &p->terms[i];
    Wide least = term->coefficient;
    for (int a = 0; a < term->degree; a++) {
      if (term->coefficient < 0 || (term->degree > 1 && term->atoms[a]->least < 0)) {
        return WIDE_OVERFLOW;
      }
      least = wide_mul(least, term->atoms[a]->least);
    }
    bound = wide_add(bound, least);
  }
  return bound;
}

// `bare` is whether a division may go without brackets.
static void print_atoms(Text *text, const Monomial *term, bool bare) {
  for (int i = 0; i < term->degree;) {
    const Atom *atom = term->atoms[i];
    text_add(text, i > 0 ? "*" : "");
    text_printf(text, atom->kind == ATOM_FLOOR_DIV && !bare ? "(%s)" : "%s", atom->text);
    int power = 0;
    for (; i < term->degree && string_equal(term->atoms[i]->text, atom->text); i++) {
      power++;
    }
    if (power > 1) {
      text_printf(text, "**%d", power);
    }
  }
}

const char *polynomial_text(Arena *arena, const Polynomial *p) {
  Text text = text_new(arena);
  for (int i = 0; i < p->count; i++) {
    const Monomial *term = &p->terms[i];
    bool negative = term->coefficient < 0;
    Wide factor = negative ? -term->coefficient : term->coefficient;
    if (i > 0) {
      text_add(&text, negative ? " - " : " + ");
    } else if (negative) {
      text_add(&text, "-");
    }
    if (factor != 1 || term->degree == 0) {
      text_printf(&text, "%s%s", wide_text(arena, factor), term->degree > 0 ? "*" : "");
    }
    print_atoms(&text, term, factor == 1 && term->degree == 1 && (i > 0 || !negative));
  }
  return p->count > 0 ? text.bytes : "0";
}
