// Reads and allocates a framework's tensors, through the adapter that arrays.py makes for each type.
#include "native.h"

// The fields of arrays.Adapter.
enum { ADAPTER_EXCHANGE, ADAPTER_EXPORT, ADAPTER_ALLOCATE_HOST, ADAPTER_ALLOCATE_GPU, ADAPTER_DTYPES, ADAPTER_DIRECT };

// Borrowed.
static PyObject *adapter_of(Module *module, PyObject *object) {
  PyObject *type = (PyObject *)Py_TYPE(object);
  PyObject *adapter = PyDict_GetItemWithError(module->adapters, type);
  if (adapter || PyErr_Occurred()) return adapter;
  PyObject *made = PyObject_CallFunctionObjArgs(module->adapter_for, object, NULL);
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
  return module->latest =
             (Library){type, adapter, exchange_of(adapter), PyTuple_GetItem(adapter, ADAPTER_DIRECT) == Py_True};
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

// The capsule is never marked as consumed, so it releases the tensor when the call drops it.
static bool view_by_capsule(Call *call, PyObject *adapter, PyObject *object, bool written, tilecast_tensor *tensor) {
  PyObject *stream = call->objects[KEYWORD_STREAM] ? call->objects[KEYWORD_STREAM] : Py_None;
  PyObject *exported = PyObject_CallFunctionObjArgs(PyTuple_GetItem(adapter, ADAPTER_EXPORT), object, stream, NULL);
  if (!exported) return false;
  if (!call->keep) call->keep = PyList_New(0);
  PyObject *capsule;
  int code = -1;
  bool viewed = call->keep && PyList_Append(call->keep, exported) == 0 &&
                PyArg_ParseTuple(exported, "O|i", &capsule, &code) && read_capsule(capsule, written, tensor);
  if (viewed && code >= 0) tensor->dtype.code = (uint8_t)code;
  Py_DECREF(exported);
  return viewed;
}

static const char *name_of(const Kernel *kernel, int index) {
  return index == KEYWORD_WORKSPACE ? "workspace" : kernel->parameters[index].name;
}

bool view_tensor(Call *call, PyObject *object, const PyTypeObject *viewed_type, int index, Py_ssize_t item,
                 tilecast_tensor *tensor) {
  const Kernel *kernel = call->kernel;
  Library library = library_of(kernel->owner->module, object);
  bool written = index == KEYWORD_WORKSPACE || kernel->parameters[index].role != TILECAST_IN;
  bool viewed = Py_TYPE(object) == viewed_type ||
                (library.exchange ? library.exchange->view(object, tensor) == 0
                                  : library.adapter && view_by_capsule(call, library.adapter, object, written, tensor));
  const char *problem = viewed ? NULL : "must be a tensor that DLPack can describe";
  if (viewed && kernel->owner->simulator && tensor->device.type == TILECAST_CUDA)
    problem = "is on a GPU, but the bundle was loaded for the simulator, which takes tensors in host memory";
  if (viewed && !kernel->owner->simulator && tensor->device.type == TILECAST_CPU)
    problem = "is in host memory, but must be on a CUDA device, unless the bundle is loaded with device='sim'";
  if (problem && item < 0) return refuse(kernel, "'%s' %s", name_of(kernel, index), problem);
  if (problem) return refuse(kernel, "'%s[%zd]' %s", name_of(kernel, index), item, problem);
  if (!call->library.adapter) call->library = library;
  if (call->gpu < 0 && tensor->device.type == TILECAST_CUDA) call->gpu = tensor->device.id;
  return true;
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

static bool same_shape(const tilecast_shape *left, const tilecast_shape *right) {
  bool same =
      left->ndim == right->ndim && left->dtype.code == right->dtype.code && left->dtype.bits == right->dtype.bits;
  for (int axis = 0; same && axis < left->ndim; axis++) same = left->shape[axis] == right->shape[axis];
  return same;
}

static bool write_recipe(Kernel *kernel, int index, PyObject *adapter, const tilecast_shape *shape) {
  PyObject *dtype = framework_dtype(adapter, shape->dtype);
  if (!dtype) {
    const char *dtype_name = tilecast_dtype_name(shape->dtype);
    return refuse(kernel, "pass '%s': the first tensor's library cannot allocate %s", name_of(kernel, index),
                  dtype_name ? dtype_name : "its type");
  }
  PyObject *arguments =
      Py_BuildValue("NNO", integer_tuple(shape->shape, shape->ndim), contiguous_strides(shape), dtype);
  if (!arguments) return false;
  int allocator = kernel->owner->simulator ? ADAPTER_ALLOCATE_HOST : ADAPTER_ALLOCATE_GPU;
  Py_XDECREF(kernel->recipes[index].arguments);
  kernel->recipes[index] = (Recipe){*shape, adapter, PyTuple_GetItem(adapter, allocator), arguments};
  return true;
}

static bool allocate_directly(Call *call, int index) {
  const Bundle *bundle = call->kernel->owner;
  const tilecast_shape *shape = &call->shapes[index];
  bool on_gpu = !bundle->simulator;
  if (!call->library.direct || (on_gpu && call->gpu < 0)) return false;
  void *data = NULL;
  call->owned[index] = allocate_in_torch(&bundle->module->torch, on_gpu, shape, &data);
  tilecast_device device = {on_gpu ? TILECAST_CUDA : TILECAST_CPU, on_gpu ? call->gpu : 0};
  call->tensors[index] = (tilecast_tensor){data, device, shape->ndim, shape->dtype, shape->shape};
  return call->owned[index];
}

bool allocate_tensor(Call *call, int index) {
  Kernel *kernel = call->kernel;
  const tilecast_shape *shape = &call->shapes[index];
  PyObject *adapter = call->library.adapter;
  if (!adapter) return refuse(kernel, "pass '%s': no other tensor tells where to allocate it", name_of(kernel, index));
  if (allocate_directly(call, index)) return true;
  const Recipe *recipe = &kernel->recipes[index];
  bool known = recipe->adapter == adapter && same_shape(&recipe->shape, shape);
  if (!known && !write_recipe(kernel, index, adapter, shape)) return false;
  // The allocator may let another thread run, and that may replace the recipe.
  PyObject *arguments = Py_NewRef(recipe->arguments);
  call->owned[index] = PyObject_Call(recipe->allocate, arguments, NULL);
  Py_DECREF(arguments);
  return call->owned[index] && view_tensor(call, call->owned[index], NULL, index, -1, &call->tensors[index]);
}

bool find_stream(Call *call) {
  PyObject *given = call->objects[KEYWORD_STREAM];
  if (given) {
    call->call.stream = PyLong_AsVoidPtr(given);
    return !PyErr_Occurred() || refuse(call->kernel, "'stream' must be a CUDA stream's handle as an integer");
  }
  const DLPackExchange *exchange = call->gpu >= 0 ? call->library.exchange : NULL;
  return !exchange || exchange->current_stream(TILECAST_CUDA, call->gpu, &call->call.stream) == 0;
}
