// The limits on what evaluating a kernel may take. They count work, not time, so every machine refuses the same.
#include "compiler/frontend/interpreter.h"

enum {
  MOST_STEPS = 5000000,
  MOST_BYTES = 320 << 20,
  DEEPEST_EVALUATION = 1000,
  DEEPEST_TUPLE = 200,
  // A glance is the look at one variable's name, or at one stretch of a string.
  GLANCES_A_STEP = 16,
  GLANCES_AN_ITEM = 4,
};

void take_glances(Interpreter *self, size_t count) {
  if ((self->glances += count) > (size_t)MOST_STEPS * GLANCES_A_STEP)
    FAIL(self, "the kernel takes more than %d steps to evaluate; unroll less", MOST_STEPS);
}

void take_step(Interpreter *self) {
  take_glances(self, GLANCES_A_STEP);
  if (arena_bytes(self->arena) - self->bytes_at_start > MOST_BYTES)
    FAIL(self, "the kernel takes more than %d MiB to evaluate; unroll less", MOST_BYTES >> 20);
  if (self->depth > DEEPEST_EVALUATION)
    FAIL(self, "calls, blocks and expressions are nested more than %d deep", DEEPEST_EVALUATION);
}

// Returns `before` plus the items in the object, nested ones included.
static size_t walk(Interpreter *self, const Object *object, size_t before, int depth) {
  if (object->kind == OBJECT_STRING) take_glances(self, strlen(object->string) / BYTES_A_GLANCE);
  if (object->kind != OBJECT_TUPLE) return before;
  size_t count = before + object->count;
  if (count > LONGEST_TUPLE) FAIL(self, "a tuple holds at most %d items in all", LONGEST_TUPLE);
  if (depth == DEEPEST_TUPLE) FAIL(self, "tuples are nested more than %d deep", DEEPEST_TUPLE);
  take_glances(self, object->count * GLANCES_AN_ITEM);
  FOR_EACH (item, *object)
    count = walk(self, item, count, depth + 1);
  return count;
}

Object paid_for(Interpreter *self, Object object) {
  walk(self, &object, 0, 0);
  return object;
}

Object checked_tuple(Interpreter *self, Objects items) {
  return paid_for(self, tuple_object(items));
}

void extend_string(Interpreter *self, Text *text, const char *piece) {
  text_append(text, piece);
  if (text->size > LONGEST_STRING) FAIL(self, "a string that is put together holds at most %d bytes", LONGEST_STRING);
}
