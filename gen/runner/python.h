// Calls an operator's Python functions, its reference and those that prepare inputs, on a trial's tensors.
#ifndef TILECAST_RUNNER_PYTHON_H
#define TILECAST_RUNNER_PYTHON_H

#include "runner/trial.h"

// Puts the function's results into `actual`, which holds the blank outputs and the in-place arguments.
Outcome call_python_reference(Trial *trial);
// Lets the function change the inputs that have been drawn.
Outcome call_python_preparer(Trial *trial, const PythonFunction *function);

#endif
