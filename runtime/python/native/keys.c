// The usual cases of jit/keys.py, which sorts each argument of each call of a tilecast.jit kernel.
#include "native.h"

typedef struct {
  const Module *module;
  PyObject *key, *passed;
  PyObject *tensor_types; // A set of those that have PyTorch's attributes.
} Sorter;

typedef enum { SORT_FAILED = -1, SORT_DECLINED, SORT_DONE } Outcome;

// What a kernel may be specialised on. Each is below 256, so Python has an object ready for it.
enum { IS_ONE = 1, IS_DIVISIBLE = 2, IS_WIDE = 4, IS_FLOAT = 8, IS_BOOL = 16, DIVISOR = 16 };

static Outcome add(PyObject *list, PyObject *item) {
  return PyList_Append(list, item) < 0 ? SORT_FAILED : SORT_DONE;
}

static Outcome pass(const Sorter *sorter, PyObject *value, long traits) {
  PyObject *number = PyLong_FromLong(traits);
  bool added = number && PyList_Append(sorter->key, number) == 0;
  Py_XDECREF(number);
  return added ? add(sorter->passed, value) : SORT_FAILED;
}

// True equals 1, so its type goes before it.
static Outcome sort_constant(const Sorter *sorter, PyObject *value) {
  if (PyBool_Check(value) && add(sorter->key, (PyObject *)&PyBool_Type) == SORT_FAILED) return SORT_FAILED;
  bool is_plain = PyLong_CheckExact(value) || PyBool_Check(value) || PyUnicode_CheckExact(value) || value == Py_None;
  return is_plain ? add(sorter->key, value) : SORT_DECLINED;
}

static Outcome sort_integer(const Sorter *sorter, PyObject *value) {
  int overflow;
  long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (overflow) return SORT_DECLINED;
  bool is_wide = number < INT32_MIN || number > INT32_MAX;
  return pass(sorter, value, (number == 1) * IS_ONE + (number % DIVISOR == 0) * IS_DIVISIBLE + is_wide * IS_WIDE);
}

static Outcome sort_tensor(const Sorter *sorter, PyObject *tensor) {
  PyObject *is_cuda = PyObject_GetAttr(tensor, sorter->module->is_cuda);
  if (!is_cuda) return SORT_FAILED;
  bool on_gpu = is_cuda == Py_True;
  Py_DECREF(is_cuda);
  if (!on_gpu) return SORT_DECLINED;
  PyObject *dtype = PyObject_GetAttr(tensor, sorter->module->dtype);
  PyObject *address = dtype ? PyObject_CallMethodObjArgs(tensor, sorter->module->data_ptr, NULL) : NULL;
  Outcome outcome = address ? add(sorter->key, dtype) : SORT_FAILED;
  bool is_aligned = address && PyLong_AsUnsignedLongLongMask(address) % DIVISOR == 0;
  Py_XDECREF(dtype);
  Py_XDECREF(address);
  return outcome == SORT_DONE ? pass(sorter, tensor, is_aligned ? IS_DIVISIBLE : 0) : outcome;
}

static Outcome sort_value(const Sorter *sorter, PyObject *value) {
  if (value == Py_None) return add(sorter->key, value);
  if (PyLong_CheckExact(value)) return sort_integer(sorter, value);
  if (PyFloat_CheckExact(value)) return pass(sorter, value, IS_FLOAT);
  if (PyBool_Check(value)) return pass(sorter, value, IS_BOOL);
  int is_tensor = PySet_Contains(sorter->tensor_types, (PyObject *)Py_TYPE(value));
  if (is_tensor < 0) return SORT_FAILED;
  return is_tensor ? sort_tensor(sorter, value) : SORT_DECLINED;
}

PyObject *sort_values(PyObject *self, PyObject *arguments) {
  Sorter sorter = {PyModule_GetState(self)};
  PyObject *values, *flags, *fallback;
  if (!PyArg_ParseTuple(arguments, "O!SO!O!O!O", &PyList_Type, &values, &flags, &PyList_Type, &sorter.key, &PyList_Type,
                        &sorter.passed, &PySet_Type, &sorter.tensor_types, &fallback))
    return NULL;
  const char *is_run_time = PyBytes_AsString(flags);
  Py_ssize_t flag_count = PyBytes_Size(flags);
  for (Py_ssize_t i = 0; i < PyList_Size(values); i++) {
    PyObject *value = PyList_GetItem(values, i);
    bool is_constant = i >= flag_count || !is_run_time[i];
    Outcome outcome = is_constant ? sort_constant(&sorter, value) : sort_value(&sorter, value);
    if (outcome == SORT_FAILED) return NULL;
    if (outcome == SORT_DONE) continue;
    PyObject *result = PyObject_CallFunctionObjArgs(fallback, value, is_constant ? Py_True : Py_False, sorter.key,
                                                    sorter.passed, NULL);
    if (!result) return NULL;
    Py_DECREF(result);
  }
  Py_RETURN_NONE;
}
