// Reads and allocates PyTorch's tensors by the functions that end its own longer paths, found in the loaded libraries.
//
// Most are C++, and no part of PyTorch's stable interface. So arrays.py asks for this only in releases where it was
// tested, and every failure leaves the tensor to DLPack, or to the allocator that Python can call.
#include "native.h"

#include <dlfcn.h>
#include <string.h>

// at::TensorBase is one pointer. The padding makes C return it through memory, as C++ does.
struct TorchTensor {
  void *implementation, *padding[2];
};

// A mangled name spells the parameters' types, so a function whose parameters have changed is not found.
static const char *const SYMBOLS[] = {
    "torch_parallel_for",
    "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor",
    "_ZN2at6native6is_negERKNS_6TensorE",
    "_ZN2at6native7is_conjERKNS_6TensorE",
    "aoti_torch_get_data_ptr",
    "_ZN2at12toScalarTypeERK10DLDataType",
    ("_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"
     "St8optionalINS1_12MemoryFormatEE"),
    "_Z16THPVariable_WrapON2at10TensorBaseE",
    "_ZN3c1015GetCPUAllocatorEv",
    "_ZN2at4cuda22getCUDADeviceAllocatorEv",
};
_Static_assert(sizeof SYMBOLS == sizeof(TorchFunctions), "one symbol for each function");

// (path of libtorch_python, dispatch keys of the host, and of CUDA) -> whether the functions were found
PyObject *connect_torch(PyObject *self, PyObject *arguments) {
  Torch *torch = &((Module *)PyModule_GetState(self))->torch;
  PyObject *path;
  if (!PyArg_ParseTuple(arguments, "SKK", &path, &torch->keys[false], &torch->keys[true])) return NULL;
  void *library = dlopen(PyBytes_AsString(path), RTLD_LAZY | RTLD_NOLOAD), *found[sizeof SYMBOLS / sizeof *SYMBOLS];
  size_t count = sizeof found / sizeof *found;
  for (size_t i = 0; i < count; i++) {
    found[i] = library ? dlsym(library, SYMBOLS[i]) : NULL;
    if (!found[i] && i < count - 1) return Py_NewRef(Py_False); // A build for the host alone lacks the last.
  }
  memcpy(&torch->call, (const void *)found, sizeof found);
  return Py_NewRef(Py_True);
}

// C cannot catch what PyTorch throws. Its parallel loop does, and runs a single step on the calling thread.
static bool guarded(const Torch *torch, void (*step)(int64_t, int64_t, void *), void *data) {
  if (torch->call.parallel_for(0, 1, 1, step, data) == 0) return true;
  PyErr_Clear();
  return false;
}

// It follows the object's header.
static const TorchTensor *tensor_in(PyObject *object) {
  return (const TorchTensor *)(object + 1);
}

// Only the latest type is known without a look-up, which could run Python.
static PyTypeObject *direct_type(const Module *module) {
  return module->latest.direct ? (PyTypeObject *)module->latest.type : NULL;
}

// (tuple) -> False if all its items are certainly tensors that are neither negated nor conjugated by a flag
PyObject *may_hold_lazy_views(PyObject *self, PyObject *tuple) {
  const Module *module = PyModule_GetState(self);
  const TorchFunctions *call = &module->torch.call;
  Py_ssize_t count = PyTuple_Size(tuple);
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *item = PyTuple_GetItem(tuple, i);
    if (Py_TYPE(item) != direct_type(module) || call->is_negated(tensor_in(item)) ||
        call->is_conjugated(tensor_in(item)))
      return Py_NewRef(Py_True);
  }
  return count < 0 ? NULL : Py_NewRef(Py_False);
}

typedef struct {
  const Torch *torch;
  PyTypeObject *type;
  PyObject *const *objects;
  size_t count;
  tilecast_tensor *views;
} Batch;

static void view(int64_t begin, int64_t end, void *data) {
  (void)begin, (void)end;
  const Batch *batch = data;
  for (size_t i = 0; i < batch->count; i++)
    if (batch->objects[i] && Py_TYPE(batch->objects[i]) == batch->type)
      batch->torch->call.view(tensor_in(batch->objects[i]), &batch->views[i]);
}

PyTypeObject *view_in_torch(const Module *module, PyObject *const *objects, size_t count, tilecast_tensor *views) {
  Batch batch = {&module->torch, direct_type(module), objects, count, views};
  return batch.type && guarded(&module->torch, view, &batch) ? batch.type : NULL;
}

typedef struct {
  const Torch *torch;
  bool on_gpu;
  const tilecast_shape *shape;
  void *data;
  PyObject *object;
} Request;

static void allocate(int64_t begin, int64_t end, void *data) {
  (void)begin, (void)end;
  Request *request = data;
  const TorchFunctions *call = &request->torch->call;
  const tilecast_shape *shape = request->shape;
  TorchTensor tensor = call->empty((TorchSizes){shape->shape, (size_t)shape->ndim}, call->allocators[request->on_gpu](),
                                   request->torch->keys[request->on_gpu], call->scalar_type(&shape->dtype), 0);
  call->data_of(&tensor, &request->data);
  request->object = call->wrap(&tensor);
}

PyObject *allocate_in_torch(const Torch *torch, bool on_gpu, const tilecast_shape *shape, void **data) {
  if (!torch->call.allocators[on_gpu]) return NULL;
  Request request = {torch, on_gpu, shape};
  guarded(torch, allocate, &request);
  *data = request.data;
  return request.object;
}
