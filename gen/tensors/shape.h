// Shapes: values for the integer variables that size an example.
#ifndef TILECAST_TENSORS_SHAPE_H
#define TILECAST_TENSORS_SHAPE_H

#include "build/build.h"
#include "spec/tree.h"
#include "support/json.h"

enum { MOST_SHAPES = 4096, MOST_VARIABLES = 256 };

typedef struct {
  const char *name;
  int64_t value;
} Variable;

// A shape's items are never changed, so copies may share them.
typedef VECTOR(Variable) Shape;
typedef VECTOR(Shape) Shapes;

// A mapping of lists, or a list of such mappings. A missing node gives one shape with no variables. With `known`,
// each name must be among them, and takes their spelling.
Shapes read_shapes(Job *job, const Yaml *node, const ExprScope *constants, const Strings *known);

// Each combination of one of `overrides` with the other variables of one of `shapes`.
Shapes override_shapes(Job *job, Shapes shapes, Shapes overrides);
Shapes shapes_without(Arena *arena, Shapes shapes, const char *name);

Shape shape_with(Arena *arena, Shape shape, const char *name, int64_t value);
bool same_variables(Shape first, Shape second);
// "rows=8 requests=2"
const char *shape_text(Arena *arena, Shape shape);
// A new reference to an object.
json_t *shape_json(Shape shape);

void define_integer(Arena *arena, ExprScope *scope, const char *name, int64_t value);

#endif
