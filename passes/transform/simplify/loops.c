// A product that is totalled over the trips of a loop becomes one product after the loop, with the
// trips as one more summed axis. That is how the gradient of a recurrent weight is computed.
#include "passes/transform/simplify/simplifier.h"

#include "ir/ops/loops.h"

static Ints led_by(Simplifier *s, int64_t loop, Ints loops) {
  int64_t *items = NEW_ARRAY(s->work, int64_t, loops.count + 1);
  items[0] = loop;
  for (int i = 0; i < loops.count; i++) {
    items[i + 1] = loops.items[i];
  }
  return (Ints){loops.count + 1, items};
}

Value *simple_total(Simplifier *s, Value *end, const Value *term) {
  if (!value_is(term, PRIMITIVE_CONTRACT) || !has_one_use(s, term)) {
    return NULL;
  }
  const Node *product = term->node;
  ContractAttrs nest = *(const ContractAttrs *)product->attrs;
  int trips = nest.loops.rank;
  if (trips == MAX_RANK || nest.a_loops.count == MAX_RANK || nest.b_loops.count == MAX_RANK) {
    return NULL;
  }
  nest.loops = shape_insert(s->work, nest.loops, trips, size_of(loop_attrs(s->node)->trips));
  nest.a_loops = led_by(s, trips, nest.a_loops);
  nest.b_loops = led_by(s, trips, nest.b_loops);
  Value *a = ir_loop_stack(s->b, end, product->inputs[0], 0);
  return ir_apply(s->b, product->op, &nest, a, ir_loop_stack(s->b, end, product->inputs[1], 0));
}
