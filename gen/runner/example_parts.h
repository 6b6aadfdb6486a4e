// What the files that make examples share.
#ifndef TILECAST_RUNNER_EXAMPLE_PARTS_H
#define TILECAST_RUNNER_EXAMPLE_PARTS_H

#include "runner/example.h"

Example *start_example(Job *job, const Subject *subject, const char *origin);
void set_scalar(Job *job, Example *example, size_t index, Number number);
Operand start_operand(const Example *example, size_t index);
// Gives an operand whose dtype and shape are set its strides and its place, and adds it.
void add_operand(Job *job, Example *example, Operand operand);
// Where to report a mistake in a value, which may be null.
Location place_of(const Example *example, const Yaml *value);

#endif
