// Tells which calls PyTorch must see, and tells PyTorch what the others wrote.
//
// DLPack describes a tensor's memory, and nothing of gradients, tracing or lazy views. So this asks PyTorch's Python
// functions, which arrays.py hands over. A call that is more than its memory goes to torch_ops.py.
#include "native.h"

// The fields of arrays.TorchProbes.
enum {
  PROBE_INTERCEPTORS,
  PROBE_FORWARD_AD,
  PROBE_DUAL_LEVEL,
  PROBE_GRAD_ENABLED,
  PROBE_REQUIRES_GRAD,
  PROBE_IS_NEG,
  PROBE_IS_CONJ,
  PROBE_INCREMENT_VERSION,
};

// No view begins this many bytes into its storage.
static const uintptr_t OFFSET_LIMIT = (uintptr_t)1 << 40;

// These give 1 or 0, or -1 after a failure. This one takes the reference.
static int truth_of(PyObject *result) {
  int truth = result ? PyObject_IsTrue(result) : -1;
  Py_XDECREF(result);
  return truth;
}

// `tensor` is null for a question about the thread.
static int ask(PyObject *probes, int probe, PyObject *tensor) {
  return truth_of(PyObject_CallFunctionObjArgs(PyTuple_GetItem(probes, probe), tensor, NULL));
}

static int is_in_dual_level(PyObject *probes) {
  PyObject *module = PyTuple_GetItem(probes, PROBE_FORWARD_AD);
  PyObject *level = PyObject_GetAttr(module, PyTuple_GetItem(probes, PROBE_DUAL_LEVEL));
  if (!level) return -1;
  bool entered = PyLong_AsLong(level) >= 0;
  Py_DECREF(level);
  return entered;
}

static int is_intercepted(PyObject *probes) {
  PyObject *interceptors = PyTuple_GetItem(probes, PROBE_INTERCEPTORS);
  int active = is_in_dual_level(probes);
  for (Py_ssize_t i = PyTuple_Size(interceptors); i-- && !active;)
    active = truth_of(PyObject_CallNoArgs(PyTuple_GetItem(interceptors, i)));
  return active;
}

// Whether the call may go on, given the answer to "must PyTorch see it?".
static bool go_on_unless(Call *call, int answer) {
  call->diverted = answer > 0;
  return answer == 0;
}

bool admit_torch_object(Call *call, const Library *library, PyObject *object) {
  PyObject *probes = library->torch;
  if (call->purpose != LAUNCH_IF_PLAIN) return true;
  if (!go_on_unless(call, library->subclass)) return false;
  if (call->grad_enabled < 0) {
    if (!go_on_unless(call, is_intercepted(probes))) return false;
    call->grad_enabled = ask(probes, PROBE_GRAD_ENABLED, NULL);
    if (call->grad_enabled < 0) return false;
  }
  if (!call->grad_enabled) return true;
  return go_on_unless(call, truth_of(PyObject_GetAttr(object, PyTuple_GetItem(probes, PROBE_REQUIRES_GRAD))));
}

// A tensor without memory gives its offset for an address: null, or 8 for `x[2:]` of four-byte elements.
static int lacks_memory(PyObject *object, const tilecast_tensor *tensor) {
  uintptr_t address = (uintptr_t)tensor->data + tensor->byte_offset;
  if (address >= OFFSET_LIMIT) return false;
  for (int axis = 0; axis < tensor->ndim; axis++)
    if (!tensor->shape[axis]) return false;
  PyObject *offset = PyObject_CallMethod(object, "storage_offset", NULL);
  if (!offset) return -1;
  size_t element_bytes = (size_t)tensor->dtype.bits * tensor->dtype.lanes / 8;
  bool is_offset = address == PyLong_AsSize_t(offset) * element_bytes;
  Py_DECREF(offset);
  return is_offset;
}

bool admit_torch_view(Call *call, const Library *library, PyObject *object, const tilecast_tensor *tensor) {
  int memoryless = lacks_memory(object, tensor);
  if (call->purpose != LAUNCH_IF_PLAIN) {
    if (memoryless > 0) PyErr_SetString(PyExc_BufferError, "it has no memory: it is fake, functional, lazy or freed");
    return memoryless == 0;
  }
  if (!go_on_unless(call, memoryless) || !go_on_unless(call, ask(library->torch, PROBE_IS_NEG, object))) return false;
  return tensor->dtype.code != TILECAST_COMPLEX || go_on_unless(call, ask(library->torch, PROBE_IS_CONJ, object));
}

bool note_torch_write(Call *call, const Library *library, PyObject *object) {
  call->torch = library->torch;
  if (!call->written) call->written = PyList_New(0);
  return call->written && PyList_Append(call->written, object) == 0;
}

bool increment_versions(const Call *call) {
  return !call->written || ask(call->torch, PROBE_INCREMENT_VERSION, call->written) >= 0;
}
