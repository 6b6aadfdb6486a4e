// Turns the arguments of a Python call into the runtime's, and supplies the outputs and workspace that it lacks.
#include "native.h"

static bool refuse_keyword(const Kernel *kernel, PyObject *name) {
  PyObject *hint = PyObject_CallMethod((PyObject *)kernel, "_hint", "O", name);
  if (hint) refuse(kernel, "it has no argument %R%U", name, hint);
  Py_XDECREF(hint);
  return false;
}

static bool give(Call *call, int index, PyObject *object) {
  if (object == Py_None) return true;
  if (call->objects[index]) return refuse(call->kernel, "'%s' is given twice", call->kernel->parameters[index].name);
  call->objects[index] = object;
  return true;
}

// A tuple of the same items that lives as long as the call, since another thread could change a list.
static PyObject *hold_items(Call *call, PyObject *sequence, int index) {
  call->owned[index] = PySequence_Tuple(sequence);
  return call->owned[index];
}

static bool is_sequence(PyObject *object) {
  return PyTuple_Check(object) || PyList_Check(object);
}

static bool spread_out(Call *call, PyObject *out) {
  const Kernel *kernel = call->kernel;
  PyObject *items = is_sequence(out) ? hold_items(call, out, KEYWORD_OUT) : NULL;
  if (PyErr_Occurred()) return false;
  Py_ssize_t count = items ? PyTuple_Size(items) : 1;
  if (count != kernel->output_count)
    return refuse(kernel, "'out' must hold %d tensors, not %zd", kernel->output_count, count);
  for (int i = 0; i < count; i++)
    if (!give(call, kernel->outputs[i], items ? PyTuple_GetItem(items, i) : out)) return false;
  return true;
}

static bool gather_objects(Call *call, PyObject *arguments, PyObject *keywords) {
  const Kernel *kernel = call->kernel;
  Py_ssize_t count = PyTuple_Size(arguments);
  if (count > kernel->input_count)
    return refuse(kernel, "it takes at most %d positional arguments, not %zd", kernel->input_count, count);
  for (int i = 0; i < count; i++)
    give(call, kernel->inputs[i], PyTuple_GetItem(arguments, i));
  PyObject *name, *object;
  for (Py_ssize_t position = 0; keywords && PyDict_Next(keywords, &position, &name, &object);) {
    PyObject *number = PyDict_GetItemWithError(kernel->keywords, name);
    if (!number) return !PyErr_Occurred() && refuse_keyword(kernel, name);
    if (!give(call, (int)PyLong_AsLong(number), object)) return false;
  }
  return !call->objects[KEYWORD_OUT] || spread_out(call, call->objects[KEYWORD_OUT]);
}

static bool convert_list(Call *call, int index, PyObject *object) {
  if (!is_sequence(object))
    return refuse(call->kernel, "'%s' must be a list or a tuple of tensors", call->kernel->parameters[index].name);
  PyObject *items = hold_items(call, object, index);
  if (!items) return false;
  Py_ssize_t count = PyTuple_Size(items);
  tilecast_tensor *tensors = call->lists[index] = count <= UINT32_MAX ? PyMem_Malloc(count * sizeof *tensors) : NULL;
  if (!tensors) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++)
    if (!view_tensor(call, PyTuple_GetItem(items, i), index, i, &tensors[i])) return false;
  call->values[index] = tilecast_list_value(tensors, (uint32_t)count);
  return true;
}

static bool convert(Call *call, int index, PyObject *object) {
  const Parameter *parameter = &call->kernel->parameters[index];
  tilecast_value *value = &call->values[index];
  switch (parameter->kind) {
  case TILECAST_LIST: return convert_list(call, index, object);
  case TILECAST_INTEGER:
    if (!admit_scalar(call, object)) return false;
    *value = tilecast_integer_value(PyLong_AsLongLong(object));
    return !PyErr_Occurred() || refuse(call->kernel, "'%s' must be an integer of at most 64 bits", parameter->name);
  case TILECAST_REAL:
    if (!admit_scalar(call, object)) return false;
    *value = tilecast_real_value(PyFloat_AsDouble(object));
    return !PyErr_Occurred() || refuse(call->kernel, "'%s' must be a number", parameter->name);
  default:
    // For an optional output, a boolean says whether to allocate it.
    if (parameter->optional_output && PyBool_Check(object)) return true;
    *value = tilecast_tensor_value(&call->tensors[index]);
    return view_tensor(call, object, index, -1, &call->tensors[index]);
  }
}

static bool convert_workspace(Call *call, PyObject *object) {
  tilecast_tensor *tensor = &call->tensors[KEYWORD_WORKSPACE];
  int gpu = call->gpu;
  if (!view_tensor(call, object, KEYWORD_WORKSPACE, -1, tensor)) return false;
  if (gpu >= 0 && tensor->device.id != gpu)
    return refuse(call->kernel, "'workspace' is on GPU %d, but must be on GPU %d", tensor->device.id, gpu);
  int64_t elements = 1;
  for (int axis = tensor->ndim - 1; axis >= 0 && elements; axis--) {
    if (tensor->strides && tensor->shape[axis] > 1 && tensor->strides[axis] != elements)
      return refuse(call->kernel, "'workspace' must be contiguous");
    elements *= tensor->shape[axis];
  }
  call->call.workspace = (void *)((uintptr_t)tensor->data + tensor->byte_offset);
  call->call.workspace_bytes = (size_t)elements * tensor->dtype.bits * tensor->dtype.lanes / 8;
  return true;
}

static bool convert_variant(Call *call, PyObject *object) {
  call->call.variant = PyUnicode_Check(object) ? PyUnicode_AsUTF8AndSize(object, NULL) : NULL;
  return call->call.variant || refuse(call->kernel, "'variant' must be a variant's name");
}

// Only the entries that this kernel uses are cleared: the whole structure is several kilobytes.
static void clear_call(Call *call, Kernel *kernel) {
  call->kernel = kernel;
  for (int i = 0; i < kernel->count; i++) {
    call->objects[i] = call->owned[i] = NULL;
    call->lists[i] = NULL;
    call->values[i] = tilecast_tensor_value(NULL);
  }
  for (int i = KEYWORD_OUT; i < KEYWORD_END; i++)
    call->objects[i] = call->owned[i] = NULL;
  call->keep = call->first = call->written = NULL;
  call->gpu = call->grad_enabled = -1;
  call->context_switch = (ContextSwitch){0};
  call->stream_owner = NULL;
  call->asked = NULL;
  call->diverted = false;
  call->call = (tilecast_call){sizeof call->call, call->values, (size_t)kernel->count};
}

bool begin_call(Call *call, Kernel *kernel, Purpose purpose, PyObject *arguments, PyObject *keywords) {
  clear_call(call, kernel);
  call->purpose = purpose;
  kernel->owner->calls++;
  if (!bundle_is_open(kernel->owner) || !gather_objects(call, arguments, keywords)) return false;
  if (!read_given_stream(call)) return false;
  for (int i = 0; i < kernel->count; i++)
    if (call->objects[i] && !convert(call, i, call->objects[i])) return false;
  PyObject *workspace = call->objects[KEYWORD_WORKSPACE], *variant = call->objects[KEYWORD_VARIANT];
  if ((workspace && !convert_workspace(call, workspace)) || (variant && !convert_variant(call, variant))) return false;
  Module *module = kernel->owner->module;
  return call->gpu < 0 || succeeded(module, enter_device(&module->contexts, call->gpu, &call->context_switch));
}

void end_call(Call *call) {
  Bundle *bundle = call->kernel->owner;
  for (int i = 0; i < call->kernel->count; i++) {
    Py_XDECREF(call->owned[i]);
    if (call->lists[i]) PyMem_Free(call->lists[i]);
  }
  for (int i = KEYWORD_OUT; i < KEYWORD_END; i++)
    Py_XDECREF(call->owned[i]);
  Py_XDECREF(call->keep);
  Py_XDECREF(call->written);
  leave_device(&bundle->module->contexts, &call->context_switch);
  bundle->calls--;
}

static bool needs_allocation(const Call *call, int index) {
  const Parameter *parameter = &call->kernel->parameters[index];
  return parameter->role == TILECAST_OUT && call->objects[index] == (parameter->optional_output ? Py_True : NULL);
}

static bool find_shapes(Call *call) {
  return succeeded(call->kernel->owner->module,
                   tilecast_output_shapes(call->kernel->kernel, &call->call, call->shapes));
}

static bool allocate_likely_outputs(Call *call) {
  const Kernel *kernel = call->kernel;
  tilecast_shape *shapes = call->shapes;
  bool known = false;
  for (int i = 0; i < kernel->count; i++) {
    if (!needs_allocation(call, i)) continue;
    if (!known && !likely_output_shapes(kernel->kernel, &call->call, shapes) && !find_shapes(call)) return false;
    known = true;
    if (shapes[i].ndim < 0 && call->objects[i])
      return refuse(kernel, "it was not built to write '%s' for these arguments", kernel->parameters[i].name);
    if (shapes[i].ndim < 0) continue;
    if (!allocate_tensor(call, i)) return false;
    call->values[i] = tilecast_tensor_value(&call->tensors[i]);
  }
  return true;
}

// A wrong call may have asked for too much memory, and then what is wrong with it is the better message.
bool allocate_outputs(Call *call) {
  if (allocate_likely_outputs(call)) return true;
  if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  if (find_shapes(call)) {
    PyErr_Restore(type, error, traceback);
  } else {
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
  }
  return false;
}

// The framework's allocator is ordered by stream, so the memory may go back to it as soon as the launch is queued.
bool provide_workspace(Call *call) {
  const Kernel *kernel = call->kernel;
  if (call->objects[KEYWORD_WORKSPACE]) return true;
  size_t bytes;
  if (!succeeded(kernel->owner->module, tilecast_workspace_size(kernel->kernel, &call->call, &bytes))) return false;
  if (!bytes) return true;
  if (call->objects[KEYWORD_STREAM])
    return refuse(kernel, "with 'stream', pass a 'workspace' of %zu bytes that lives until the launch is done", bytes);
  call->shapes[KEYWORD_WORKSPACE] = (tilecast_shape){{TILECAST_UINT, 8, 1}, 1, {(int64_t)bytes}};
  if (!allocate_tensor(call, KEYWORD_WORKSPACE)) return false;
  const tilecast_tensor *tensor = &call->tensors[KEYWORD_WORKSPACE];
  call->call.workspace = (char *)tensor->data + tensor->byte_offset;
  call->call.workspace_bytes = bytes;
  return true;
}

PyObject *call_results(const Call *call) {
  PyObject *results[MOST_ARGUMENTS];
  int count = 0;
  for (int i = 0; i < call->kernel->count; i++)
    if (call->kernel->parameters[i].role == TILECAST_OUT && call->values[i].kind == TILECAST_TENSOR)
      results[count++] = call->owned[i] ? call->owned[i] : call->objects[i];
  if (count <= 1) return Py_NewRef(count ? results[0] : Py_None);
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++)
    PyTuple_SetItem(tuple, i, Py_NewRef(results[i]));
  return tuple;
}
