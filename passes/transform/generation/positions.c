// What a size does over the positions, and the code that finds its value at run time.
#include "passes/transform/generation/padder.h"

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/sizes/polynomial.h"
#include "ir/sources.h"
#include "passes/transform/generation/generation.h"

static void add_once(Arena *arena, Positions *positions, Stretch all, int64_t past) {
  bool is_known = past == all.first + all.count - 1;
  for (int i = 0; i < positions->count; i++) {
    is_known = is_known || positions->items[i] == past;
  }
  if (!is_known) {
    list_push(arena, positions, past);
  }
}

Positions telling_positions(Arena *arena, const Graph *last_step, Stretch all) {
  Positions positions = {0};
  Map seen = {0};
  add_once(arena, &positions, all, all.first);
  for (int n = 0; n < last_step->nodes.count; n++) {
    Shape shape = node_shape(last_step->nodes.items[n]);
    for (int axis = 0; axis < shape.rank; axis++) {
      const char *text =
          size_is_symbolic(shape.dims[axis]) ? size_text(arena, shape.dims[axis]) : NULL;
      if (!text || map_get(&seen, text)) {
        continue;
      }
      map_put(arena, &seen, text, text);
      Extremes extremes = size_extremes_over(&(Calc){.arena = arena}, shape.dims[axis], all);
      if (extremes.least != extremes.most) {
        add_once(arena, &positions, all, extremes.least_at);
        add_once(arena, &positions, all, extremes.most_at);
      }
    }
  }
  return positions;
}

Extremes extremes_of(Padder *p, Size size) {
  Builder *b = p->b;
  if (!size_is_symbolic(size)) {
    return (Extremes){.least = size.value, .most = size.value};
  }
  const char *text = size_text(b->arena, size);
  Extremes *known = map_get(&p->extremes, text);
  if (!known) {
    known = NEW(b->arena, Extremes);
    *known = size_extremes_over(b->calc, size, p->positions);
    if (!wide_fits_int64(known->least) || !wide_fits_int64(known->most)) {
      ir_fail(b, "--generate cannot find how large %s gets", text);
      *known = (Extremes){0};
    }
    map_put(b->arena, &p->extremes, text, known);
  }
  return *known;
}

bool size_varies(Padder *p, Size size) {
  Extremes extremes = extremes_of(p, size);
  return extremes.least != extremes.most;
}

bool always_equal(Padder *p, Size a, Size b) {
  Extremes difference = extremes_of(p, size_sub(p->b->calc, a, b));
  return difference.least == 0 && difference.most == 0;
}

Size room_for(Padder *p, Size size) {
  return size_of(extremes_of(p, size).most);
}

Shape room_for_shape(Padder *p, Shape shape) {
  Size *dims = NEW_ARRAY(p->b->arena, Size, shape.rank);
  for (int axis = 0; axis < shape.rank; axis++) {
    dims[axis] = room_for(p, shape.dims[axis]);
  }
  return (Shape){shape.rank, dims};
}

static Value *polynomial_value(Padder *p, const Polynomial *polynomial);

static Value *atom_value(Padder *p, const Atom *atom) {
  if (atom->kind == ATOM_SYMBOL) {
    return p->position;
  }
  Value *left = polynomial_value(p, atom->left);
  Value *right = polynomial_value(p, atom->right);
  return atom->kind == ATOM_FLOOR_DIV
             ? ir_apply(p->b, &op_floor_div, NULL, left, right)
             : ir_binary(p->b, atom->kind == ATOM_MIN ? SCALAR_MIN : SCALAR_MAX, left, right);
}

static Value *polynomial_value(Padder *p, const Polynomial *polynomial) {
  Builder *b = p->b;
  Value *sum = NULL;
  for (int t = 0; t < polynomial->count; t++) {
    const Monomial *term = &polynomial->terms[t];
    Value *product = term->coefficient == 1 && term->degree > 0
                         ? NULL
                         : ir_integer(b, DTYPE_I64, (int64_t)term->coefficient);
    for (int a = 0; a < term->degree; a++) {
      Value *factor = atom_value(p, term->atoms[a]);
      product = product ? ir_mul(b, factor, product) : factor;
    }
    sum = sum ? ir_add(b, sum, product) : product;
  }
  return sum ? sum : ir_integer(b, DTYPE_I64, 0);
}

Value *size_value(Padder *p, Size size) {
  if (!size_varies(p, size)) {
    return ir_integer(p->b, DTYPE_I64, (int64_t)room_for(p, size).value);
  }
  const char *text = size_text(p->b->arena, size);
  Value *value = map_get(&p->values, text);
  if (!value) {
    value = polynomial_value(p, size.polynomial);
    map_put(p->b->arena, &p->values, text, value);
  }
  return value;
}

static Value *lay_along(Builder *b, Value *vector, int rank, int axis) {
  Size dims[MAX_RANK];
  for (int i = 0; i < rank; i++) {
    dims[i] = i == axis ? shape_elements(b->calc, vector->type.shape) : size_of(1);
  }
  return ir_reshape(b, vector, (Shape){rank, dims});
}

Value *indices_along(Padder *p, int rank, int axis, Size count) {
  return lay_along(p->b, ir_arange(p->b, count), rank, axis);
}

Value *fill_tail(Padder *p, Value *x, int axis, Size length, double fill) {
  Builder *b = p->b;
  Shape shape = x->type.shape;
  if (b->failed || extremes_of(p, length).least >= shape_extent(shape, axis)) {
    return x;
  }
  Value *is_true = ir_binary(b, SCALAR_LESS, indices_along(p, shape.rank, axis, shape.dims[axis]),
                             size_value(p, length));
  return ir_where(b, is_true, x,
                  ir_number_like(b, x, x->type.dtype == DTYPE_BOOL ? fill > 0 : fill));
}

Value *take_along(Padder *p, Value *x, int axis, Value *indices) {
  Builder *b = p->b;
  if (b->failed) {
    return x;
  }
  Shape shape = shape_with(b->arena, x->type.shape, axis, indices->type.shape.dims[0]);
  int64_t length = shape_extent(x->type.shape, axis);
  if (length == 0) {
    return ir_full(b, x->type.dtype, shape, 0);
  }
  indices = ir_with_number(b, SCALAR_MIN, ir_with_number(b, SCALAR_MAX, indices, 0), length - 1);
  return ir_gather(b, x, axis, ir_expand(b, lay_along(b, indices, shape.rank, axis), shape));
}
