// tilecast._native: the part of the Python package that runs on every call.
//
// It uses Python's stable ABI and reads tensors through DLPack, so one build serves every Python from 3.11 and links
// to no framework. Functions that return a pointer or a bool set a Python exception when they fail.
#ifndef TILECAST_PYTHON_NATIVE_H
#define TILECAST_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "dlpack.h"
#include "model.h"

#include <stdbool.h>

enum { MOST_DEVICES = 64 };

// The driver's context functions, found on first use. All are null without a driver.
typedef struct {
  bool searched;
  int (*current_device)(int *device);
  int (*retain_primary)(void **context, int device);
  int (*push)(void *context);
  int (*pop)(void **context);
  void *primaries[MOST_DEVICES];
} Contexts;

typedef struct TorchTensor TorchTensor;
typedef struct {
  const int64_t *items;
  size_t count;
} TorchSizes;

// In the order of torch.c's symbols.
typedef struct {
  int (*parallel_for)(int64_t begin, int64_t end, int64_t grain, void (*step)(int64_t, int64_t, void *), void *data);
  void (*view)(const TorchTensor *tensor, tilecast_tensor *view);
  bool (*is_negated)(const TorchTensor *tensor), (*is_conjugated)(const TorchTensor *tensor);
  int (*data_of)(TorchTensor *tensor, void **data);
  int8_t (*scalar_type)(const tilecast_dtype *dtype);
  TorchTensor (*empty)(TorchSizes sizes, void *allocator, uint64_t keys, int8_t type, uint16_t optional_format);
  PyObject *(*wrap)(TorchTensor *moved);
  void *(*allocators[2])(void);
} TorchFunctions;

// Pairs are for the host and for a GPU.
typedef struct {
  TorchFunctions call;
  unsigned long long keys[2];
} Torch;

// A type of tensor. Its objects are borrowed from the module's table, which never drops an entry.
typedef struct {
  PyObject *type, *adapter;
  const DLPackExchange *exchange; // Null if its tensors go through capsules.
  bool direct;                    // It is PyTorch's, and torch.c can read and make its tensors.
} Library;

typedef struct {
  Library latest;
  PyObject *adapters;    // From a tensor's type to its `arrays.Adapter`.
  PyObject *adapter_for; // Makes one from a tensor.
  PyObject *error_for;   // Makes an exception from a status and a message.
  Contexts contexts;
  Torch torch;
} Module;

typedef struct {
  PyObject base;
  Module *module;
  tilecast_bundle *bundle; // Null once closed.
  tilecast_simulator *simulator;
  Py_ssize_t calls; // In progress; they run without the interpreter's lock.
  bool on_gpu;      // It has been launched there, so a stream or a graph may need it after its last reference is gone.
} Bundle;

// How a tensor was last allocated. The next call usually wants the same, and making the arguments takes time.
typedef struct {
  tilecast_shape shape;
  PyObject *adapter, *allocate; // Borrowed.
  PyObject *arguments;
} Recipe;

typedef struct {
  const char *name;
  uint8_t kind, role;
  bool optional_output;
} Parameter;

// The keywords of every call, unless the kernel has an argument of that name. They are numbered after its arguments.
enum { KEYWORD_OUT = MOST_ARGUMENTS, KEYWORD_WORKSPACE, KEYWORD_STREAM, KEYWORD_VARIANT, KEYWORD_END };

typedef struct {
  PyObject base;
  Bundle *owner;
  const tilecast_kernel *kernel;
  PyObject *name;
  PyObject *keywords;  // From a name to its number.
  bool used_workspace; // In some earlier call. Until then calls are tried without asking for its size.
  int count, input_count, output_count;
  uint8_t inputs[MOST_ARGUMENTS];  // What positional arguments stand for.
  uint8_t outputs[MOST_ARGUMENTS]; // What the items of `out` stand for: the outputs that are not optional.
  Parameter parameters[MOST_ARGUMENTS];
  Recipe recipes[KEYWORD_END]; // By argument, and the workspace.
} Kernel;

// module.c
extern const PyType_Spec BUNDLE_SPEC, KERNEL_SPEC;
// Raises the runtime's last error unless `status` is success.
bool succeeded(Module *module, tilecast_status status);
// Raises the exception for `status`, takes over `message` and returns false.
bool raise_error(Module *module, tilecast_status status, PyObject *message);
// Raises an ArgumentError, whose message ends with that of the exception already set, if any. Returns false.
bool refuse(const Kernel *kernel, const char *format, ...);
// Takes the reference to `item`. After a failure the list is null, and stays so.
void append(PyObject **list, PyObject *item);

// bundle.c
// Null unless the object is a bundle that is open.
Bundle *as_bundle(PyObject *object);
bool bundle_is_open(Bundle *bundle);

// context.c
// Makes a context of `device` current unless one is, and says whether `leave_device` must undo that.
bool enter_device(Contexts *contexts, int device);
void leave_device(Contexts *contexts);

// torch.c
PyObject *connect_torch(PyObject *self, PyObject *arguments);
PyObject *may_hold_lazy_views(PyObject *self, PyObject *tuple);
// Views those of `objects`, which may be null, that have the type that it returns. That is null if this way fails.
PyTypeObject *view_in_torch(const Module *module, PyObject *const *objects, size_t count, tilecast_tensor *views);
// A contiguous tensor, on the GPU whose context is current if on any. Null, with no exception, if this way fails.
PyObject *allocate_in_torch(const Torch *torch, bool on_gpu, const tilecast_shape *shape, void **data);

// signature.c
PyObject *describe_kernel(const tilecast_kernel *kernel);

// call.c: a call's arguments, converted for the runtime.
typedef struct {
  Kernel *kernel;
  PyObject *objects[KEYWORD_END];       // Borrowed; null if not given.
  PyObject *owned[KEYWORD_END];         // Tensors that the call allocated.
  tilecast_tensor *lists[KEYWORD_END];  // On the heap.
  tilecast_tensor tensors[KEYWORD_END]; // By argument, and the workspace.
  tilecast_shape shapes[KEYWORD_END];   // Likewise, of those to allocate.
  tilecast_value values[MOST_ARGUMENTS];
  PyObject *keep;  // Null, or a list of what owns the memory behind those tensors.
  Library library; // The first tensor's, which allocates and knows the stream.
  int gpu;         // The first CUDA tensor's device, or -1.
  bool entered;
  tilecast_call call;
} Call;

// `end_call` must follow, even after a failure.
bool begin_call(Call *call, Kernel *kernel, PyObject *arguments, PyObject *keywords);
void end_call(Call *call);
bool allocate_outputs(Call *call);
bool provide_workspace(Call *call);
// None, the only output or a tuple of them.
PyObject *call_results(const Call *call);

// tensor.c
// `item` is the tensor's place in a list, or -1. If the object has `viewed_type`, `tensor` is only checked.
bool view_tensor(Call *call, PyObject *object, const PyTypeObject *viewed_type, int index, Py_ssize_t item,
                 tilecast_tensor *tensor);
// Makes one of `shapes[index]`. Leaves it in `owned[index]` and its view in `tensors[index]`.
bool allocate_tensor(Call *call, int index);
bool find_stream(Call *call);
PyObject *integer_tuple(const int64_t *values, int count);

#endif
