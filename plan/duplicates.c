// A temporary's recipe lists the steps that write it, each with its kernel and its arguments. Equal
// recipes give equal contents, as long as nothing that they read has changed in between.
#include "plan/duplicates.h"

typedef struct {
  int last_write;
  Text recipe;
  bool varies; // It depends on more than weights as they were at the start of the run.
} Contents;

static void add_word(Text *recipe, int64_t word) {
  text_add_bytes(recipe, &word, sizeof word);
}

static bool is_settled(const Contents *contents, const Buffer *buffer, int step) {
  const Contents *own = &contents[buffer->id];
  return !own->varies && (buffer->kind == BUFFER_SOURCE ||
                          (buffer->kind == BUFFER_TEMPORARY && own->last_write < step));
}

static void extend_recipe(Contents *contents, const Step *step, int s, const Buffer *written) {
  Contents *own = &contents[written->id];
  own->varies |= written->kind != BUFFER_TEMPORARY || step->loop;
  for (int i = 0; i < step->argument_count; i++) {
    const Argument *argument = &step->arguments[i];
    own->varies |= argument->written ? argument->buffer != written
                                     : !is_settled(contents, argument->buffer, s);
  }
  if (own->varies) {
    return;
  }
  // What is made in each run is not kept for a later phase.
  add_word(&own->recipe, written->fixed ? -1 : (int64_t)step->group->phase);
  add_word(&own->recipe, step->kernel->id);
  for (int i = 0; i < step->argument_count; i++) {
    const Argument *argument = &step->arguments[i];
    add_word(&own->recipe, argument->written ? -argument->buffer->bytes - 1 : argument->buffer->id);
    add_word(&own->recipe, argument->byte_offset);
  }
}

static void find_twin(Arena *arena, Map *by_recipe, const Text *recipe, Buffer *buffer) {
  buffer->twin = map_get_bytes(by_recipe, recipe->bytes, recipe->length);
  if (!buffer->twin) {
    map_put_bytes(arena, by_recipe, recipe->bytes, recipe->length, buffer);
  }
}

static Contents *contents_new(Arena *arena, const Plan *plan) {
  Contents *contents = NEW_ARRAY(arena, Contents, plan->buffers.count);
  for (int s = 0; s < plan->steps.count; s++) {
    const Step *step = &plan->steps.items[s];
    for (int i = 0; i < step->argument_count; i++) {
      Contents *own = &contents[step->arguments[i].buffer->id];
      if (step->arguments[i].written) {
        own->recipe = own->recipe.arena ? own->recipe : text_new(arena);
        own->last_write = s;
      }
    }
  }
  return contents;
}

void plan_merge_duplicates(Plan *plan) {
  Arena *arena = arena_child(plan->arena);
  Contents *contents = contents_new(arena, plan);
  Map by_recipe = {0};
  for (int s = 0; s < plan->steps.count; s++) {
    const Step *step = &plan->steps.items[s];
    for (int i = 0; i < step->argument_count; i++) {
      Argument *argument = &step->arguments[i];
      argument->buffer = argument->buffer->twin ? argument->buffer->twin : argument->buffer;
    }
    for (int i = 0; i < step->argument_count; i++) {
      if (step->arguments[i].written) {
        extend_recipe(contents, step, s, step->arguments[i].buffer);
      }
    }
    for (int i = 0; i < step->argument_count; i++) {
      Contents *own = &contents[step->arguments[i].buffer->id];
      if (step->arguments[i].written && own->last_write == s && !own->varies) {
        find_twin(arena, &by_recipe, &own->recipe, step->arguments[i].buffer);
      }
    }
  }
  arena_free(arena);
}
