// What tilecast.jit asks of a kernel: a launch on bare addresses, as Triton makes it, and the facts of its code.
#include "native.h"

#include "bundle/tensor.h"
#include "dispatch/open_bundle.h"
#include "dispatch/partial.h"

// A pointer as a tensor whose span is the memory that it may reach. With 3 elements before it and 5 from it on, the
// shape is [5, 4] and the strides are [1, -1].
typedef struct {
  tilecast_tensor tensor;
  int64_t shape[2];
} Reach;

// `object` has `data_ptr()`, or is the tuple (address, bytes before it, bytes from it on).
static bool read_pointer(PyObject *object, PyObject *data_ptr, tilecast_dtype dtype, Reach *reach) {
  static const int64_t STRIDES[] = {1, -1};
  unsigned long long address = 0;
  long long before = 0, after = 0;
  if (PyTuple_CheckExact(object)) {
    PyArg_ParseTuple(object, "KLL", &address, &before, &after);
  } else {
    PyObject *number = PyObject_CallMethodObjArgs(object, data_ptr, NULL);
    if (number) address = PyLong_AsUnsignedLongLongMask(number);
    Py_XDECREF(number);
  }
  reach->shape[0] = after / element_bytes(dtype);
  reach->shape[1] = before / element_bytes(dtype) + 1;
  // Dispatch would give a null `data` another address, so the address goes into the offset.
  reach->tensor = (tilecast_tensor){(void *)1, {TILECAST_CPU}, 2, dtype, reach->shape, STRIDES, address - 1};
  return !PyErr_Occurred();
}

static bool read_value(const Kernel *kernel, int index, PyObject *object, Reach *reach, tilecast_value *value) {
  const Parameter *parameter = &kernel->parameters[index];
  if (parameter->kind == TILECAST_TENSOR) {
    *value = tilecast_tensor_value(&reach->tensor);
    tilecast_dtype dtype = model_of_kernel(kernel->kernel)->specialisations.items->arguments.items[index].dtype;
    return read_pointer(object, kernel->owner->module->data_ptr, dtype, reach);
  }
  if (parameter->kind == TILECAST_REAL)
    *value = tilecast_real_value(PyFloat_AsDouble(object));
  else
    *value = tilecast_integer_value(PyLong_AsLongLong(object));
  return !PyErr_Occurred() || refuse(kernel, "'%s' is not a number of its type", parameter->name);
}

static bool launch_on(Kernel *kernel, int gpu, const tilecast_call *call) {
  Bundle *bundle = kernel->owner;
  ContextSwitch switched = {0};
  if (gpu >= 0 && !succeeded(bundle->module, enter_device(&bundle->module->contexts, gpu, &switched))) return false;
  bundle->on_gpu = !bundle->simulator;
  bundle->calls++;
  PyThreadState *thread = PyEval_SaveThread();
  tilecast_status status = launch_bare(kernel->kernel, call);
  PyEval_RestoreThread(thread);
  bundle->calls--;
  leave_device(&bundle->module->contexts, &switched);
  return succeeded(bundle->module, status);
}

PyObject *launch_bare_method(PyObject *self, PyObject *arguments) {
  Kernel *kernel = (Kernel *)self;
  int gpu;
  unsigned long long stream;
  PyObject *objects;
  if (!PyArg_ParseTuple(arguments, "iKO!", &gpu, &stream, &PyTuple_Type, &objects)) return NULL;
  if (!bundle_is_open(kernel->owner)) return NULL;
  Reach reaches[MOST_ARGUMENTS];
  tilecast_value values[MOST_ARGUMENTS];
  for (int i = 0; i < kernel->count; i++) {
    PyObject *object = PyTuple_GetItem(objects, i);
    if (!object || !read_value(kernel, i, object, &reaches[i], &values[i])) return NULL;
  }
  tilecast_call call = {sizeof call, values, (size_t)kernel->count, (void *)stream};
  return launch_on(kernel, gpu, &call) ? Py_NewRef(Py_None) : NULL;
}

// Without ptxas the bundle does not say, and only a driver that has loaded the module knows.
static unsigned registers_of(const Bundle *bundle, uint32_t module) {
  enum { CUDA_FUNCTION_REGISTERS = 4 };
  int registers = (int)bundle->bundle->model.modules.items[module].registers;
  const CudaDriver *cuda = (const CudaDriver *)bundle->bundle->driver;
  int (*ask)(int *value, int attribute, const void *function);
  for (const Context *context = bundle->bundle->contexts; context && !bundle->simulator; context = context->next) {
    const void *entry = context->functions[module].entry;
    if (!registers && entry && cuda_resolve(cuda, "cuFuncGetAttribute\0", (void *)&ask) == TILECAST_OK)
      ask(&registers, CUDA_FUNCTION_REGISTERS, entry);
  }
  return (unsigned)registers;
}

PyObject *launches_method(PyObject *self, PyObject *unused) {
  (void)unused;
  Kernel *kernel = (Kernel *)self;
  if (!bundle_is_open(kernel->owner)) return NULL;
  const BundleModule *modules = model_of_bundle(kernel->owner->bundle)->modules.items;
  PyObject *list = PyList_New(0);
  FOR_ITEMS (variant, model_of_kernel(kernel->kernel)->specialisations.items->variants) {
    FOR_ITEMS (launch, variant->launches) {
      const BundleModule *module = &modules[launch->module];
      if (launch->is_call) continue;
      PyObject *ptx =
          PyUnicode_FromStringAndSize(module->ptx.data, (Py_ssize_t)strnlen(module->ptx.data, module->ptx.size));
      append(&list, Py_BuildValue("NIIIN", ptx, registers_of(kernel->owner, launch->module), module->spill_bytes,
                                  launch->shared_bytes, PyBool_FromLong(program_given(&launch->condition))));
    }
  }
  return list;
}
