// The module's state, and how failures become exceptions.
#include "native.h"

#include <stdarg.h>

bool raise_error(Module *module, tilecast_status status, PyObject *message) {
  PyObject *error = message ? PyObject_CallFunction(module->error_for, "iO", (int)status, message) : NULL;
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_XDECREF(error);
  Py_XDECREF(message);
  return false;
}

bool succeeded(Module *module, tilecast_status status) {
  return status == TILECAST_OK || raise_error(module, status, PyUnicode_FromFormat("%s", tilecast_last_error()));
}

bool refuse(const Kernel *kernel, const char *format, ...) {
  // An interrupt or a lack of memory is no fault of the argument.
  if (PyErr_Occurred() && (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)))
    return false;
  PyObject *type, *cause, *traceback;
  PyErr_Fetch(&type, &cause, &traceback);
  PyErr_NormalizeException(&type, &cause, &traceback);
  va_list values;
  va_start(values, format);
  PyObject *text = PyUnicode_FromFormatV(format, values);
  va_end(values);
  const char *pattern = cause ? "%U: %U: %S" : "%U: %U";
  PyObject *message = text ? PyUnicode_FromFormat(pattern, kernel->name, text, cause) : NULL;
  Py_XDECREF(text);
  Py_XDECREF(type);
  Py_XDECREF(cause);
  Py_XDECREF(traceback);
  return raise_error(kernel->owner->module, TILECAST_ERROR_ARGUMENT, message);
}

void append(PyObject **list, PyObject *item) {
  if (*list && (!item || PyList_Append(*list, item) < 0)) Py_CLEAR(*list);
  Py_XDECREF(item);
}

static bool import_name(const char *module_name, const char *name, PyObject **value) {
  PyObject *module = PyImport_ImportModule(module_name);
  *value = module ? PyObject_GetAttrString(module, name) : NULL;
  Py_XDECREF(module);
  return *value;
}

static bool add_type(PyObject *self, const PyType_Spec *spec) {
  PyObject *type = PyType_FromModuleAndSpec(self, (PyType_Spec *)spec, NULL);
  bool added = type && PyModule_AddType(self, (PyTypeObject *)type) == 0;
  Py_XDECREF(type);
  return added;
}

static int start_module(PyObject *self) {
  Module *module = PyModule_GetState(self);
  module->adapters = PyDict_New();
  module->data_ptr = PyUnicode_InternFromString("data_ptr");
  module->dtype = PyUnicode_InternFromString("dtype");
  module->is_cuda = PyUnicode_InternFromString("is_cuda");
  bool started = module->adapters && module->data_ptr && module->dtype && module->is_cuda && add_tables(self) &&
                 import_name("tilecast.errors", "error_for", &module->error_for) &&
                 import_name("tilecast.errors", "SlowPathWarning", &module->slow_path_warning) &&
                 add_type(self, &BUNDLE_SPEC) && add_type(self, &KERNEL_SPEC) &&
                 PyModule_AddStringConstant(self, "version", tilecast_version()) == 0;
  return started ? 0 : -1;
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, start_module}, {0}};
  static PyMethodDef functions[] = {
      {"sort_values", sort_values, METH_VARARGS}, {"nearest_target", find_nearest_target, METH_VARARGS}, {0}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tilecast._native", .m_size = sizeof(Module),
                                   .m_methods = functions, .m_slots = slots};
  return PyModuleDef_Init(&definition);
}
