// Reads and allocates a framework's tensors, through the adapter that arrays.py makes for each type.
#include "native.h"

// The fields of arrays.Adapter.
enum { ADAPTER_EXCHANGE, ADAPTER_EXPORT, ADAPTER_ALLOCATE, ADAPTER_DTYPES, ADAPTER_TORCH, ADAPTER_SUBCLASS };

// Borrowed.
static PyObject *adapter_of(Module *module, PyObject *object) {
  PyObject *type = (PyObject *)Py_TYPE(object);
  PyObject *adapter = PyDict_GetItemWithError(module->adapters, type);
  if (adapter || PyErr_Occurred()) return adapter;
  PyObject *arrays = PyImport_ImportModule("tilecast.arrays");
  PyObject *made = arrays ? PyObject_CallMethod(arrays, "adapter_for", "(O)", object) : NULL;
  Py_XDECREF(arrays);
  if (!made) return NULL;
  // Another thread may have made one meanwhile, and be using it.
  adapter = PyObject_CallMethod(module->adapters, "setdefault", "OO", type, made);
  Py_DECREF(made);
  Py_XDECREF(adapter);
  return adapter;
}

static const DLPackExchange *exchange_of(PyObject *adapter) {
  PyObject *capsule = PyTuple_GetItem(adapter, ADAPTER_EXCHANGE);
  if (capsule == Py_None) return NULL;
  const DLPackExchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
  if (!exchange) PyErr_Clear();
  return exchange && exchange->major == DLPACK_MAJOR && exchange->view ? exchange : NULL;
}

// Its adapter is null after a failure.
static Library library_of(Module *module, PyObject *object) {
  PyObject *type = (PyObject *)Py_TYPE(object);
  if (module->latest.type == type) return module->latest;
  PyObject *adapter = adapter_of(module, object);
  if (!adapter) return (Library){0};
  PyObject *torch = PyTuple_GetItem(adapter, ADAPTER_TORCH);
  bool subclass = PyTuple_GetItem(adapter, ADAPTER_SUBCLASS) == Py_True;
  module->latest = (Library){type, adapter, exchange_of(adapter), torch == Py_None ? NULL : torch, subclass};
  return module->latest;
}

static bool read_capsule(PyObject *capsule, bool written, tilecast_tensor *tensor) {
  if (PyCapsule_IsValid(capsule, "dltensor")) {
    *tensor = *(tilecast_tensor *)PyCapsule_GetPointer(capsule, "dltensor");
    return true;
  }
  const DLPackVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
  if (!managed) return false;
  if (managed->major != DLPACK_MAJOR)
    return PyErr_Format(PyExc_BufferError, "it uses version %u of DLPack", managed->major);
  if (written && managed->flags & (DLPACK_READ_ONLY | DLPACK_COPIED))
    return PyErr_Format(PyExc_BufferError, "it is read-only, and the kernel writes it");
  *tensor = managed->tensor;
  return true;
}

// The capsule is never marked as consumed, so it releases the tensor when the call drops it. `stream` is borrowed.
static bool view_by_capsule(Call *call, PyObject *adapter, PyObject *object, bool written, tilecast_tensor *tensor,
                            PyObject **stream) {
  PyObject *given = call->objects[KEYWORD_STREAM] ? call->objects[KEYWORD_STREAM] : Py_None;
  PyObject *exported = PyObject_CallFunctionObjArgs(PyTuple_GetItem(adapter, ADAPTER_EXPORT), object, given, NULL);
  if (!exported) return false;
  if (!call->keep) call->keep = PyList_New(0);
  PyObject *capsule;
  int code = -1;
  bool viewed = call->keep && PyList_Append(call->keep, exported) == 0 &&
                PyArg_ParseTuple(exported, "OO|i", &capsule, stream, &code) && read_capsule(capsule, written, tensor);
  if (viewed && code >= 0) tensor->dtype.code = (uint8_t)code;
  Py_DECREF(exported);
  return viewed;
}

static const char *name_of(const Kernel *kernel, int index) {
  return index == KEYWORD_WORKSPACE ? "workspace" : kernel->parameters[index].name;
}

static const char *misplacement(const Bundle *bundle, const tilecast_tensor *tensor) {
  if (bundle->simulator && tensor->device.type == TILECAST_CUDA)
    return "is on a GPU, but the bundle was loaded for the simulator, which takes tensors in host memory";
  if (!bundle->simulator && tensor->device.type == TILECAST_CPU)
    return "is in host memory, but must be on a CUDA device, unless the bundle is loaded with device='sim'";
  return NULL;
}

static bool is_written(const Kernel *kernel, int index) {
  return index == KEYWORD_WORKSPACE || kernel->parameters[index].role != TILECAST_IN;
}

static bool describe(Call *call, const Library *library, PyObject *object, int index, tilecast_tensor *tensor,
                     PyObject **stream) {
  if (library->exchange) return library->exchange->view(object, tensor) == 0;
  return library->adapter &&
         view_by_capsule(call, library->adapter, object, is_written(call->kernel, index), tensor, stream);
}

bool view_tensor(Call *call, PyObject *object, int index, Py_ssize_t item, tilecast_tensor *tensor) {
  const Kernel *kernel = call->kernel;
  const char *name = name_of(kernel, index);
  Library library = library_of(kernel->owner->module, object);
  if (library.torch && !admit_torch_object(call, &library, object)) return false;

  PyObject *stream = Py_None;
  bool viewed = describe(call, &library, object, index, tensor, &stream) &&
                (!library.torch || admit_torch_view(call, &library, object, tensor));
  if (call->diverted) return false;
  const char *problem = viewed ? misplacement(kernel->owner, tensor) : "must be a tensor that DLPack can describe";
  if (problem && item < 0) return refuse(kernel, "'%s' %s", name, problem);
  if (problem) return refuse(kernel, "'%s[%zd]' %s", name, item, problem);

  if (!call->first) call->first = object;
  if (call->gpu < 0 && tensor->device.type == TILECAST_CUDA) call->gpu = tensor->device.id;
  if (library.torch && is_written(kernel, index) && !note_torch_write(call, &library, object)) return false;
  if (!needs_stream(call, tensor)) return true;
  return library.exchange ? take_exchange_stream(call, library.exchange, name, tensor)
                          : take_told_stream(call, stream, name);
}

bool admit_scalar(Call *call, PyObject *object) {
  if (PyLong_Check(object) || PyFloat_Check(object) || !PyObject_HasAttrString(object, "requires_grad")) return true;
  Library library = library_of(call->kernel->owner->module, object);
  return library.adapter && (!library.torch || admit_torch_object(call, &library, object));
}

PyObject *integer_tuple(const int64_t *values, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *value = PyLong_FromLongLong(values[i]);
    if (!value || PyTuple_SetItem(tuple, i, value) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *contiguous_strides(const tilecast_shape *shape) {
  int64_t strides[TILECAST_MAX_RANK], step = 1;
  for (int axis = shape->ndim - 1; axis >= 0; axis--) {
    strides[axis] = step;
    if (shape->shape[axis] > 1 && __builtin_mul_overflow(step, shape->shape[axis], &step)) return PyErr_NoMemory();
  }
  return integer_tuple(strides, shape->ndim);
}

// Borrowed. Null, with no exception, if the framework has no such type.
static PyObject *framework_dtype(PyObject *adapter, tilecast_dtype dtype) {
  PyObject *key = PyLong_FromLong(dtype.code << 8 | dtype.bits);
  PyObject *found = key ? PyDict_GetItemWithError(PyTuple_GetItem(adapter, ADAPTER_DTYPES), key) : NULL;
  Py_XDECREF(key);
  return found;
}

bool allocate_tensor(Call *call, int index) {
  const Kernel *kernel = call->kernel;
  const char *name = name_of(kernel, index);
  const tilecast_shape *shape = &call->shapes[index];
  if (!call->first) return refuse(kernel, "pass '%s': no other tensor tells where to allocate it", name);
  Library library = library_of(kernel->owner->module, call->first);
  PyObject *dtype = library.adapter ? framework_dtype(library.adapter, shape->dtype) : NULL;
  if (!dtype) {
    const char *dtype_name = tilecast_dtype_name(shape->dtype);
    return refuse(kernel, "pass '%s': the first tensor's library cannot allocate %s", name,
                  dtype_name ? dtype_name : "its type");
  }
  PyObject *object =
      PyObject_CallFunction(PyTuple_GetItem(library.adapter, ADAPTER_ALLOCATE), "OiNNO", call->first, call->gpu,
                            integer_tuple(shape->shape, shape->ndim), contiguous_strides(shape), dtype);
  call->owned[index] = object;
  if (!object) return false;
  PyObject *stream;
  library = library_of(kernel->owner->module, object);
  return describe(call, &library, object, index, &call->tensors[index], &stream) ||
         refuse(kernel, "pass '%s': the first tensor's library allocates nothing that a kernel can write", name);
}
