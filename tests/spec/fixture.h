// What the suites of this folder share. Each test runs in an empty folder of its own, with a job as its state.
#ifndef TILECAST_TESTS_SPEC_FIXTURE_H
#define TILECAST_TESTS_SPEC_FIXTURE_H

#include "build/build.h"
#include "rig.h"
#include "support/file.h"
#include "support/text.h"

int enter_folder(void **state);
int leave_folder(void **state);
void run_body(void **state, void (*body)(Job *job));

// Defines a test whose body takes `job`. A failure of the job fails the test.
#define TEST(name)                   \
  static void name##_body(Job *job); \
  static void name(void **state) {   \
    run_body(state, name##_body);    \
  }                                  \
  static void name##_body(Job *job)
#define CASE(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

// Makes the folders above the file too.
void put(Job *job, const char *path, const char *text);
const char *get(Job *job, const char *path);

// Writes op/op.yaml and spec.yaml, and plans them without cubins.
Plan *plan_texts(Job *job, const char *op, const char *spec);
// The message with which that fails, or "no error".
const char *planning_error(Job *job, const char *op, const char *spec);

typedef struct {
  int status;
  const char *out, *errors;
} Outcome;

// Runs a shell command in which `tilecast` is the command under test.
Outcome shell(Job *job, const char *command);

#endif
