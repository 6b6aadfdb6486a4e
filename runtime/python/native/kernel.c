// _native.Kernel: launches a kernel, and answers questions about a call. bundle.py derives the public class from it.
#include "native.h"

static bool add_keyword(Kernel *kernel, const char *name, int number) {
  PyObject *key = PyUnicode_InternFromString(name);
  PyObject *value = PyLong_FromLong(number);
  bool added = key && value && PyDict_SetItem(kernel->keywords, key, value) == 0;
  Py_XDECREF(key);
  Py_XDECREF(value);
  return added;
}

static bool any_specialisation_has(const tilecast_kernel *kernel, int index, tilecast_presence presence) {
  for (size_t i = 0; i < tilecast_describe_kernel(kernel)->specialisation_count; i++)
    if (tilecast_describe_argument(kernel, i, index)->presence == presence) return true;
  return false;
}

// An argument that the spec's constants leave out takes no position.
static bool add_parameter(Kernel *kernel, int index) {
  const tilecast_argument_info *argument = tilecast_describe_argument(kernel->kernel, 0, index);
  bool output = argument->role == TILECAST_OUT;
  bool required = any_specialisation_has(kernel->kernel, index, TILECAST_REQUIRED);
  bool used = required || any_specialisation_has(kernel->kernel, index, TILECAST_OPTIONAL);
  kernel->parameters[index] = (Parameter){argument->name, argument->kind, argument->role, output && !required};
  if (used && !output) kernel->inputs[kernel->input_count++] = (uint8_t)index;
  if (required && output) kernel->outputs[kernel->output_count++] = (uint8_t)index;
  return add_keyword(kernel, argument->name, index);
}

static bool read_signature(Kernel *kernel) {
  static const char *const KEYWORDS[] = {"out", "workspace", "stream", "variant"};
  const tilecast_kernel_info *info = tilecast_describe_kernel(kernel->kernel);
  kernel->count = (int)info->argument_count;
  kernel->name = PyUnicode_FromString(info->name);
  kernel->keywords = PyDict_New();
  if (!kernel->name || !kernel->keywords) return false;
  for (int i = KEYWORD_OUT; i < KEYWORD_END; i++)
    if (!add_keyword(kernel, KEYWORDS[i - KEYWORD_OUT], i)) return false;
  for (int i = 0; i < kernel->count; i++)
    if (!add_parameter(kernel, i)) return false;
  return true;
}

// Kernel(bundle, index)
static PyObject *new_kernel(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  PyObject *owner;
  Py_ssize_t index;
  Bundle *bundle = PyArg_ParseTuple(arguments, "On", &owner, &index) ? as_bundle(owner) : NULL;
  if (!bundle) return NULL;
  const tilecast_kernel *found = tilecast_kernel_at(bundle->bundle, (size_t)index);
  if (!found) return PyErr_Format(PyExc_IndexError, "the bundle has no kernel %zd", index);
  Kernel *kernel = (Kernel *)PyType_GenericAlloc(type, 0);
  if (!kernel) return NULL;
  kernel->owner = (Bundle *)Py_NewRef(owner);
  kernel->kernel = found;
  if (!read_signature(kernel)) Py_CLEAR(kernel);
  return (PyObject *)kernel;
}

static void free_kernel(PyObject *self) {
  Kernel *kernel = (Kernel *)self;
  PyTypeObject *type = Py_TYPE(self);
  Py_XDECREF((PyObject *)kernel->owner);
  Py_XDECREF(kernel->name);
  Py_XDECREF(kernel->keywords);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

// Gives NotImplemented if the call is diverted.
static PyObject *with_call(PyObject *self, Purpose purpose, PyObject *arguments, PyObject *keywords,
                           PyObject *(*action)(Call *)) {
  Call call;
  PyObject *result = begin_call(&call, (Kernel *)self, purpose, arguments, keywords) ? action(&call) : NULL;
  end_call(&call);
  return call.diverted ? Py_NewRef(Py_NotImplemented) : result;
}

// The driver blocks while the GPU's queue is full, and the simulator runs the whole kernel.
static tilecast_status launch_unlocked(const Call *call) {
  PyThreadState *thread = PyEval_SaveThread();
  tilecast_status status = tilecast_launch(call->kernel->kernel, &call->call);
  PyEval_RestoreThread(thread);
  return status;
}

static PyObject *launch(Call *call) {
  Kernel *kernel = call->kernel;
  bool provided = kernel->used_workspace;
  if (!allocate_outputs(call) || (provided && !provide_workspace(call))) return NULL;
  kernel->owner->on_gpu = !kernel->owner->simulator;
  tilecast_status status = launch_unlocked(call);
  if (status == TILECAST_ERROR_WORKSPACE && !provided) {
    kernel->used_workspace = true;
    if (!provide_workspace(call)) return NULL;
    status = launch_unlocked(call);
  }
  if (PyErr_Occurred()) return NULL; // A warning that a filter has made an error.
  return succeeded(kernel->owner->module, status) && increment_versions(call) ? call_results(call) : NULL;
}

// [(name, (code, bits), shape)]
static PyObject *list_outputs(Call *call) {
  const Kernel *kernel = call->kernel;
  tilecast_shape shapes[MOST_ARGUMENTS];
  if (!succeeded(kernel->owner->module, tilecast_output_shapes(kernel->kernel, &call->call, shapes))) return NULL;
  PyObject *list = PyList_New(0);
  for (int i = 0; i < kernel->count; i++)
    if (shapes[i].ndim >= 0)
      append(&list, Py_BuildValue("s(ii)N", kernel->parameters[i].name, shapes[i].dtype.code, shapes[i].dtype.bits,
                                  integer_tuple(shapes[i].shape, shapes[i].ndim)));
  return list;
}

// (variant, target, workspace bytes, launches)
static PyObject *choose(Call *call) {
  tilecast_choice choice = {sizeof choice};
  if (!allocate_outputs(call) ||
      !succeeded(call->kernel->owner->module, tilecast_choose(call->kernel->kernel, &call->call, &choice)))
    return NULL;
  return Py_BuildValue("ssnn", choice.variant, choice.target, (Py_ssize_t)choice.workspace_bytes,
                       (Py_ssize_t)choice.launch_count);
}

static void append_verdict(void *list, const tilecast_verdict *verdict) {
  append(list, Py_BuildValue("szNNz", verdict->variant, verdict->guard, PyBool_FromLong(verdict->holds),
                             PyBool_FromLong(verdict->chosen), verdict->reason));
}

// [(variant, guard, holds, chosen, reason)]
static PyObject *explain(Call *call) {
  PyObject *list = allocate_outputs(call) ? PyList_New(0) : NULL;
  if (!list) return NULL;
  tilecast_status status = tilecast_explain(call->kernel->kernel, &call->call, append_verdict, &list);
  if (list && !succeeded(call->kernel->owner->module, status)) Py_CLEAR(list);
  return list;
}

static PyObject *launch_method(PyObject *self, PyObject *arguments, PyObject *keywords) {
  return with_call(self, LAUNCH, arguments, keywords, launch);
}

static PyObject *launch_if_plain_method(PyObject *self, PyObject *arguments, PyObject *keywords) {
  return with_call(self, LAUNCH_IF_PLAIN, arguments, keywords, launch);
}

static PyObject *call_method(PyObject *self, PyObject *arguments, PyObject *keywords) {
  PyObject *result = launch_if_plain_method(self, arguments, keywords);
  if (result != Py_NotImplemented) return result;
  Py_DECREF(result);
  PyObject *through_torch = PyObject_GetAttrString(self, "_call_through_torch");
  result = through_torch ? PyObject_Call(through_torch, arguments, keywords) : NULL;
  Py_XDECREF(through_torch);
  return result;
}

static PyObject *outputs_method(PyObject *self, PyObject *arguments, PyObject *keywords) {
  return with_call(self, ASK, arguments, keywords, list_outputs);
}

static PyObject *choose_method(PyObject *self, PyObject *arguments, PyObject *keywords) {
  return with_call(self, ASK, arguments, keywords, choose);
}

static PyObject *explain_method(PyObject *self, PyObject *arguments, PyObject *keywords) {
  return with_call(self, ASK, arguments, keywords, explain);
}

// _workspace_bound({name: highest})
static PyObject *workspace_bound_method(PyObject *self, PyObject *arguments) {
  Kernel *kernel = (Kernel *)self;
  PyObject *given, *name, *highest;
  if (!PyArg_ParseTuple(arguments, "O!", &PyDict_Type, &given) || !bundle_is_open(kernel->owner)) return NULL;
  tilecast_bound bounds[MOST_ARGUMENTS + MOST_DIMENSIONS];
  size_t count = 0, bytes;
  for (Py_ssize_t position = 0; PyDict_Next(given, &position, &name, &highest); count++) {
    if (count == sizeof bounds / sizeof *bounds) return PyErr_Format(PyExc_ValueError, "too many bounds");
    bounds[count].name = PyUnicode_AsUTF8AndSize(name, NULL);
    if (bounds[count].name) bounds[count].highest = PyLong_AsLongLong(highest);
    if (PyErr_Occurred()) {
      refuse(kernel, "the bound of %R must be an integer", name);
      return NULL;
    }
  }
  tilecast_status status = tilecast_workspace_bound(kernel->kernel, bounds, count, &bytes);
  return succeeded(kernel->owner->module, status) ? PyLong_FromSize_t(bytes) : NULL;
}

static PyObject *describe_method(PyObject *self, PyObject *unused) {
  (void)unused;
  Kernel *kernel = (Kernel *)self;
  return bundle_is_open(kernel->owner) ? describe_kernel(kernel->kernel) : NULL;
}

#define TAKES_CALL(function) (PyCFunction)(void (*)(void))(function), METH_VARARGS | METH_KEYWORDS

static const PyMethodDef METHODS[] = {
    {"_launch", TAKES_CALL(launch_method)},      {"_launch_if_plain", TAKES_CALL(launch_if_plain_method)},
    {"_outputs", TAKES_CALL(outputs_method)},    {"_choose", TAKES_CALL(choose_method)},
    {"_explain", TAKES_CALL(explain_method)},    {"_workspace_bound", workspace_bound_method, METH_VARARGS},
    {"_describe", describe_method, METH_NOARGS}, {"_launch_bare", launch_bare_method, METH_VARARGS},
    {"_launches", launches_method, METH_NOARGS}, {0},
};

static const PyType_Slot SLOTS[] = {
    {Py_tp_new, new_kernel},
    {Py_tp_dealloc, free_kernel},
    {Py_tp_call, call_method},
    {Py_tp_methods, (void *)METHODS},
    {0},
};

const PyType_Spec KERNEL_SPEC = {"tilecast._native.Kernel", sizeof(Kernel), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                                 (PyType_Slot *)SLOTS};
