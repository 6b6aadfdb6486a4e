// What check, bench and tune know of one specialisation: its signature, its example cases and its comparison rules.
#ifndef TILECAST_RUNNER_SUBJECT_H
#define TILECAST_RUNNER_SUBJECT_H

#include "spec/operator.h"
#include "tensors/shape.h"

// One entry of `examples.cases`, with what it inherits filled in. A null node is a key that was left out.
typedef struct {
  const char *name;
  Location where;
  bool timed, extremes;
  Shapes shapes;
  YamlEntries let, inputs;
  Strings varied; // The variables under `vary`.
  const Yaml *when, *prepare, *vary, *rotate, *floor, *recorded;
  const PythonFunction *python_preparer; // Where `prepare` names one.
} Case;

typedef enum { RULE_BITS, RULE_TOLERANCE, RULE_KERNEL } RuleKind;

typedef struct {
  RuleKind kind;
  double absolute, relative, rms;
  int64_t steps;
  const Yaml *launch; // Of a comparing kernel. Arguments may share one.
  bool partial, unwritten_free;
  bool
      is_gross; // Integers are not compared, nor elements whose reference overflows or nearly does. A few may be wrong.
} Rule;

// The keys of a rule that stand beside those of a comparing kernel's launch.
#define RULE_KEYS "partial unwritten"

#define REFERENCE_VARIANT "reference"

// What the hidden kernels take beside the operator's own arguments. The first two are prefixes.
#define EXPECTED_ARGUMENT "expected_"
#define ORIGINAL_ARGUMENT "original_"
#define MISMATCHES_ARGUMENT "mismatches"
#define SEED_ARGUMENT "example_seed"

typedef struct {
  const char *name, *text;
} PythonFile;

typedef struct {
  const char *kernel_name;
  size_t specialisation;
  const BundleSpecialisation *signature;
  ExprScope constants;
  const Yaml *examples, *compare, *spec_shapes;
  // Recorded cases and Python functions name files in the operator's folder, `op`, which is relative to the spec's or
  // the bundle's.
  const char *op, *folder;
  const Yaml *reference;       // Null unless it is a Python function.
  const Operator *declaration; // Null in a bundle, which carries the `python_files` that this leads to.
  VECTOR(PythonFile) python_files;

  // Set by `read_examples`.
  VECTOR(Case) cases;
  Rule *rules;       // One for each argument.
  Strings variables; // Every name that a shape may set.
  const PythonFunction *python_reference;
} Subject;
typedef VECTOR(Subject *) Subjects;

// Fills the rest of a subject whose first part is set.
void read_examples(Job *job, Subject *subject);

// A subject's first part as a specialisation's metadata, and back.
Blob encode_subject(Arena *arena, const Subject *subject);
Subject *decode_subject(Job *job, const BundleKernel *kernel, size_t specialisation);

// "route" or "route (dtype=bf16)".
const char *subject_title(Arena *arena, const Subject *subject);
// The hidden kernel that prepares a case's inputs, or that compares an argument.
const char *prepare_kernel_name(Arena *arena, const Subject *subject, const Case *example_case);
const char *compare_kernel_name(Arena *arena, const Subject *subject, size_t argument);

bool is_signature_name(const BundleSpecialisation *signature, const char *name);

// An argument that the kernel writes.
static inline bool is_result(const BundleArgument *argument) {
  return argument->role != TILECAST_IN && argument->presence != TILECAST_UNUSED;
}

#endif
