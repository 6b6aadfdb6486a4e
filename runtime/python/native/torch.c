// Allocates PyTorch's tensors by the two functions that end torch.empty's long path, found in the loaded libraries.
//
// They are C++, and no part of PyTorch's stable interface. So arrays.py asks for this only in releases where it was
// tested, and every failure leaves the tensor to the allocator that Python can call.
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
    "aoti_torch_get_data_ptr",
    "_ZN2at12toScalarTypeERK10DLDataType",
    ("_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"
     "St8optionalINS1_12MemoryFormatEE"),
    "_Z16THPVariable_WrapON2at10TensorBaseE",
    "_ZN3c1015GetCPUAllocatorEv",
    "_ZN2at4cuda22getCUDADeviceAllocatorEv",
};
_Static_assert(sizeof SYMBOLS == sizeof(TorchFunctions), "one symbol for each function");

// (path of libtorch_python, dispatch keys of the host, and of CUDA) -> whether tensors can be allocated on the host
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
  // C cannot catch what PyTorch throws when memory runs out. This runs one step on this thread, and catches it.
  torch->call.parallel_for(0, 1, 1, allocate, &request);
  if (!request.object) PyErr_Clear();
  *data = request.data;
  return request.object;
}
