// _native.Bundle: an open bundle, with its simulator if it has one.
#include "native.h"

#include <stdio.h>

bool bundle_is_open(Bundle *bundle) {
  if (bundle->bundle) return true;
  return raise_error(bundle->module, TILECAST_ERROR_ARGUMENT, PyUnicode_FromString("the bundle is closed"));
}

// To the process's own standard output, where a GPU prints too.
static void print_text(void *user, const char *text) {
  (void)user;
  fputs(text, stdout);
  fflush(stdout);
}

// A launch runs without the interpreter's lock. Where a filter makes the warning an exception, that stays set for the
// call to find.
static void warn(void *user, const char *text) {
  const Module *module = user;
  PyGILState_STATE state = PyGILState_Ensure();
  if (!PyErr_Occurred()) PyErr_WarnEx(module->slow_path_warning, text, 1);
  PyGILState_Release(state);
}

static void release(Bundle *bundle) {
  tilecast_close(bundle->bundle);
  if (bundle->simulator) tilecast_simulator_destroy(bundle->simulator);
  bundle->bundle = NULL;
  bundle->simulator = NULL;
}

// Bundle(path, simulated, the simulated GPU's model, target, strict)
static PyObject *open_bundle(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  const char *path;
  int simulated, strict;
  tilecast_options options = {sizeof options, .warn = warn};
  tilecast_simulator_options simulation = {sizeof simulation, .print = print_text};
  if (!PyArg_ParseTuple(arguments, "ypzzp", &path, &simulated, &simulation.gpu, &options.target, &strict)) return NULL;
  Bundle *bundle = (Bundle *)PyType_GenericAlloc(type, 0);
  if (!bundle) return NULL;
  bundle->module = PyType_GetModuleState(type);
  tilecast_status status = simulated ? tilecast_simulator_create(&simulation, &bundle->simulator) : TILECAST_OK;
  options.simulator = bundle->simulator;
  options.flags = strict ? TILECAST_OPEN_STRICT : 0;
  options.user = bundle->module;
  if (status == TILECAST_OK) status = tilecast_open(path, &options, &bundle->bundle);
  if (succeeded(bundle->module, status)) return (PyObject *)bundle;
  Py_DECREF(bundle);
  return NULL;
}

Bundle *as_bundle(PyObject *object) {
  if (PyType_GetSlot(Py_TYPE(object), Py_tp_new) != open_bundle)
    return (Bundle *)PyErr_Format(PyExc_TypeError, "a kernel comes from tilecast.load or tilecast.build");
  return bundle_is_open((Bundle *)object) ? (Bundle *)object : NULL;
}

static void free_bundle(PyObject *self) {
  Bundle *bundle = (Bundle *)self;
  PyTypeObject *type = Py_TYPE(self);
  if (!bundle->on_gpu) release(bundle);
  PyObject_Free(self);
  Py_DECREF(type);
}

static PyObject *close_bundle(PyObject *self, PyObject *unused) {
  (void)unused;
  Bundle *bundle = (Bundle *)self;
  if (bundle->calls) return PyErr_Format(PyExc_RuntimeError, "the bundle cannot be closed while a call uses it");
  release(bundle);
  Py_RETURN_NONE;
}

// prepare(gpu), where -1 means the current context.
static PyObject *prepare_bundle(PyObject *self, PyObject *arguments) {
  Bundle *bundle = (Bundle *)self;
  int gpu;
  if (!PyArg_ParseTuple(arguments, "i", &gpu) || !bundle_is_open(bundle)) return NULL;
  Contexts *contexts = &bundle->module->contexts;
  ContextSwitch switched = {0};
  tilecast_status status = gpu >= 0 && !bundle->simulator ? enter_device(contexts, gpu, &switched) : TILECAST_OK;
  if (status == TILECAST_OK) status = tilecast_prepare(bundle->bundle);
  leave_device(contexts, &switched);
  return succeeded(bundle->module, status) ? Py_NewRef(Py_None) : NULL;
}

// (model, checksum, number of kernels)
static PyObject *describe_bundle(PyObject *self, PyObject *unused) {
  (void)unused;
  Bundle *bundle = (Bundle *)self;
  if (!bundle_is_open(bundle)) return NULL;
  return Py_BuildValue("zKn", tilecast_bundle_model(bundle->bundle),
                       (unsigned long long)tilecast_bundle_checksum(bundle->bundle),
                       (Py_ssize_t)tilecast_kernel_count(bundle->bundle));
}

static const PyMethodDef METHODS[] = {
    {"close", close_bundle, METH_NOARGS},
    {"prepare", prepare_bundle, METH_VARARGS},
    {"describe", describe_bundle, METH_NOARGS},
    {0},
};

static const PyType_Slot SLOTS[] = {
    {Py_tp_new, open_bundle},
    {Py_tp_dealloc, free_bundle},
    {Py_tp_methods, (void *)METHODS},
    {0},
};

const PyType_Spec BUNDLE_SPEC = {"tilecast._native.Bundle", sizeof(Bundle), 0, Py_TPFLAGS_DEFAULT,
                                 (PyType_Slot *)SLOTS};
