// The dotted names of calls. A full name is built, and claimed, only when a label or a node needs
// it, so a `def` that just calculates leaves nothing behind.
#include "frontend/net/evaluator.h"

#include <string.h>

// How many calls of one callee a level has numbered.
typedef struct {
  int64_t level;
  int count;
} NameCount;

// By callee. Levels nest, so the tallies form a stack.
typedef LIST(NameCount) Tallies;

// The latest use of a full name.
typedef struct {
  Span span;
  bool shared;
  int64_t sharing_id;
  const char *sharing_name;
} Claim;

enum { STEPS_PER_CLAIM = 12 };

static int next_number(Evaluator *ev, const Level *parent, const char *callee) {
  ev->steps += 2;
  Tallies *tallies = map_get(&ev->counters, callee);
  if (!tallies) {
    tallies = NEW(ev->arena, Tallies);
    map_put(ev->arena, &ev->counters, callee, tallies);
  }
  while (tallies->count && tallies->items[tallies->count - 1].level > parent->id) {
    tallies->count--;
  }
  if (!tallies->count || tallies->items[tallies->count - 1].level != parent->id) {
    list_push(ev->arena, tallies, (NameCount){parent->id, 0});
    ev->steps += 2;
  }
  return tallies->items[tallies->count - 1].count++;
}

// A name may come again in another run of the same shared call.
static bool may_repeat(const Claim *claim, const Level *level) {
  const Level *sharing = level->parent->sharing;
  return (claim->shared && level->shared) ||
         (sharing && claim->sharing_name && claim->sharing_id != sharing->id &&
          string_equal(claim->sharing_name, sharing->name));
}

static bool fail_repeated(Evaluator *ev, const Claim *claim, const Level *level) {
  Diagnostic *error = diag_error(ev->diags, level->span, "the name '%s' is used twice",
                                 string_printable(ev->arena, level->name));
  bool same_place =
      claim->span.source == level->span.source && claim->span.begin == level->span.begin;
  diag_see_also(error, claim->span, "it was first used here%s",
                same_place ? ", in an earlier run" : "");
  diag_hint(error, "%s; to use one set of weights, write 'as shared' at both",
            same_place ? "put a counter in the label, as in \"layer{i}\"" : "rename one");
  return false;
}

static bool claim_name(Evaluator *ev, const Level *level) {
  Claim *claim = map_get(&ev->work->claims, level->name);
  if (claim && !may_repeat(claim, level)) {
    return fail_repeated(ev, claim, level);
  }
  if (!claim) {
    claim = NEW(ev->arena, Claim);
    map_put(ev->arena, &ev->work->claims, level->name, claim);
  }
  const Level *sharing = level->parent->sharing;
  *claim = (Claim){level->span, level->shared, sharing ? sharing->id : 0,
                   sharing ? sharing->name : NULL};
  return true;
}

static const char *join_names(Evaluator *ev, const char *outer, const char *inner, Span span) {
  size_t outer_length = strlen(outer);
  size_t inner_size = strlen(inner) + 1;
  size_t size = outer_length + 1 + inner_size;
  if (!within(ev, LIMIT_STRING_BYTES, (Wide)size - 2, span) ||
      !spend(ev, STEPS_PER_CLAIM + (int64_t)size / 8, span)) {
    return NULL;
  }
  char *name = arena_alloc(ev->request->arena, size, 1);
  char *end = stpcpy(name, outer);
  if (outer_length) {
    *end++ = '.';
  }
  memcpy(end, inner, inner_size);
  return name;
}

// Not with printf, which would take a tenth of the time of a large model.
static const char *numbered_name(Arena *arena, const char *callee, int number) {
  char suffix[16];
  char *start = suffix + sizeof suffix;
  do {
    *--start = (char)('0' + number % 10);
    number /= 10;
  } while (number);
  *--start = '_';
  size_t length = (size_t)(suffix + sizeof suffix - start);
  char *name = arena_alloc(arena, strlen(callee) + length + 1, 1);
  memcpy(stpcpy(name, callee), start, length);
  return name;
}

static const char *level_name(Evaluator *ev, Level *level) {
  if (level->name) {
    return level->name;
  }
  const char *outer = level_name(ev, level->parent);
  const char *inner =
      level->label ? level->label : numbered_name(ev->arena, level->callee, level->number);
  level->name = outer ? join_names(ev, outer, inner, level->span) : NULL;
  return level->name && claim_name(ev, level) ? level->name : NULL;
}

static bool is_well_formed(const char *label) {
  return *label && *label != '.' && !string_ends_with(label, ".") && !strstr(label, "..");
}

bool level_enter(Evaluator *ev, Level *level) {
  level->parent = ev->work->level;
  level->id = ++ev->level_count;
  level->sharing = level->shared ? level : level->parent->sharing;
  if (!level->label) {
    level->number = next_number(ev, level->parent, level->callee);
  } else if (!is_well_formed(level->label)) {
    return ok(fail(ev, level->span, "the label \"%s\" has an empty part",
                   string_printable(ev->arena, level->label)));
  } else if (!level_name(ev, level)) {
    return false;
  }
  ev->work->level = level;
  return true;
}

void level_leave(Evaluator *ev, Level *level) {
  ev->work->level = level->parent;
}

const char *level_path(Evaluator *ev, const char *leaf, Span span) {
  const char *name = level_name(ev, ev->work->level);
  return name && leaf ? join_names(ev, name, leaf, span) : name;
}
