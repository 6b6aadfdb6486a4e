// tilecast._native: the part of the Python package that runs on every call.
//
// It uses Python's stable ABI and reads tensors through DLPack, so one build serves every Python from 3.11 and links
// to no framework. Functions that return a pointer or a bool set a Python exception when they fail.
#ifndef TILECAST_PYTHON_NATIVE_H
#define TILECAST_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "bundle/model.h"
#include "device/cuda_api.h"
#include "dlpack.h"

#include <stdbool.h>

enum { MOST_DEVICES = 64 };

typedef struct {
  Driver *driver; // CUDA's, from the first use of a GPU.
  void *primaries[MOST_DEVICES];
} Contexts;

// What to undo after a call on a GPU whose context was not current.
typedef struct {
  bool entered;
  void *previous;
} ContextSwitch;

// A type of tensor. Its objects are borrowed from the module's table, which never drops an entry.
typedef struct {
  PyObject *type, *adapter;
  const DLPackExchange *exchange; // Null if its tensors go through capsules.
  PyObject *torch;                // `arrays.TorchProbes`, or null unless the type is PyTorch's.
  bool subclass;                  // It overrides what PyTorch's operators do.
} Library;

typedef struct {
  Library latest;
  PyObject *adapters;  // From a tensor's type to its `arrays.Adapter`.
  PyObject *error_for; // Makes an exception from a status and a message.
  PyObject *slow_path_warning;
  PyObject *data_ptr, *dtype, *is_cuda; // Those names.
  Contexts contexts;
} Module;

typedef struct {
  PyObject base;
  Module *module;
  tilecast_bundle *bundle; // Null once closed.
  tilecast_simulator *simulator;
  Py_ssize_t calls; // In progress; they run without the interpreter's lock.
  bool on_gpu;      // It has been launched there, so a stream or a graph may need it after its last reference is gone.
} Bundle;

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
// Makes a context of `gpu` current unless one is. No other GPU is touched. `switched` starts as zero.
tilecast_status enter_device(Contexts *contexts, int gpu, ContextSwitch *switched);
void leave_device(const Contexts *contexts, const ContextSwitch *switched);

// bare.c: methods of a kernel.
// _launch_bare(gpu or -1, stream, a tuple with a value for each argument)
PyObject *launch_bare_method(PyObject *self, PyObject *arguments);
// [(PTX, registers, bytes spilled, shared bytes, whether it has a condition)]
PyObject *launches_method(PyObject *self, PyObject *unused);

// keys.c
// sort_values(values, a byte for each that says whether it is passed at run time, key, passed, tensor types, fallback)
PyObject *sort_values(PyObject *self, PyObject *arguments);

// tables.c
bool add_tables(PyObject *module);
// nearest_target(capability) gives a row's index.
PyObject *find_nearest_target(PyObject *module, PyObject *arguments);

// signature.c
PyObject *describe_kernel(const tilecast_kernel *kernel);

typedef enum {
  ASK,             // A question about the call.
  LAUNCH_IF_PLAIN, // Unless PyTorch must see the call.
  LAUNCH,          // PyTorch has seen it.
} Purpose;

// call.c: a call's arguments, converted for the runtime.
typedef struct {
  Kernel *kernel;
  Purpose purpose;
  PyObject *objects[KEYWORD_END];       // Borrowed; null if not given.
  PyObject *owned[KEYWORD_END];         // Tensors that the call allocated.
  tilecast_tensor *lists[KEYWORD_END];  // On the heap.
  tilecast_tensor tensors[KEYWORD_END]; // By argument, and the workspace.
  tilecast_shape shapes[KEYWORD_END];   // Likewise, of those to allocate.
  tilecast_value values[MOST_ARGUMENTS];
  PyObject *keep;  // Null, or a list of what owns the memory behind those tensors.
  PyObject *first; // Borrowed: the first tensor, whose library allocates.
  int gpu;         // The first CUDA tensor's device, or -1.
  ContextSwitch context_switch;
  const char *stream_owner;    // The argument that settled the stream, or null.
  const DLPackExchange *asked; // The latest library to tell its stream.
  int grad_enabled;            // -1 until the first of PyTorch's tensors.
  bool diverted;               // It failed, with no exception, because PyTorch must see it.
  PyObject *written, *torch;   // Null, or a list of PyTorch's tensors that it writes, and their library's probes.
  tilecast_call call;
} Call;

// `end_call` must follow, even after a failure.
bool begin_call(Call *call, Kernel *kernel, Purpose purpose, PyObject *arguments, PyObject *keywords);
void end_call(Call *call);
bool allocate_outputs(Call *call);
bool provide_workspace(Call *call);
// None, the only output or a tuple of them.
PyObject *call_results(const Call *call);

// tensor.c
// `item` is the tensor's place in a list, or -1.
bool view_tensor(Call *call, PyObject *object, int index, Py_ssize_t item, tilecast_tensor *tensor);
// Of an object given as a number, which may be a tensor of one element.
bool admit_scalar(Call *call, PyObject *object);
// Makes one of `shapes[index]`. Leaves it in `owned[index]` and its view in `tensors[index]`.
bool allocate_tensor(Call *call, int index);
PyObject *integer_tuple(const int64_t *values, int count);

// stream.c
bool read_given_stream(Call *call);
bool needs_stream(const Call *call, const tilecast_tensor *tensor);
bool take_exchange_stream(Call *call, const DLPackExchange *exchange, const char *name, const tilecast_tensor *tensor);
// `told` is a handle or None.
bool take_told_stream(Call *call, PyObject *told, const char *name);

// torch.c. The first two may divert the call, before and after DLPack describes the tensor.
bool admit_torch_object(Call *call, const Library *library, PyObject *object);
bool admit_torch_view(Call *call, const Library *library, PyObject *object, const tilecast_tensor *tensor);
bool note_torch_write(Call *call, const Library *library, PyObject *object);
bool increment_versions(const Call *call);

#endif
