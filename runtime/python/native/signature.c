// A kernel's signature as nested tuples, in the field order of the classes in signature.py.
#include "native.h"

// A list of expressions; without a fixed rank, one expression or None.
static PyObject *describe_shape(const tilecast_argument_info *argument) {
  if (argument->ndim < 0) return Py_BuildValue("z", argument->shape[0]);
  PyObject *axes = PyList_New(0);
  for (int axis = 0; axis < argument->ndim; axis++)
    append(&axes, Py_BuildValue("z", argument->shape[axis]));
  return axes;
}

static PyObject *describe_default(const tilecast_argument_info *argument) {
  if (argument->presence != TILECAST_OPTIONAL) Py_RETURN_NONE;
  if (argument->kind == TILECAST_INTEGER) return PyLong_FromLongLong(argument->default_integer);
  if (argument->kind == TILECAST_REAL) return PyFloat_FromDouble(argument->default_real);
  Py_RETURN_NONE;
}

static PyObject *describe_specialisation(const tilecast_kernel *kernel, size_t specialisation) {
  PyObject *arguments = PyList_New(0);
  PyObject *dimensions = PyList_New(0);
  const tilecast_argument_info *argument;
  for (size_t i = 0; (argument = tilecast_describe_argument(kernel, specialisation, i)); i++)
    append(&arguments, Py_BuildValue("siii(ii)iNNi", argument->name, argument->kind, argument->role, argument->presence,
                                     argument->dtype.code, argument->dtype.bits, argument->dtype_of,
                                     describe_shape(argument), describe_default(argument), argument->split_rows));
  const tilecast_dimension_info *dimension;
  for (size_t i = 0; (dimension = tilecast_describe_dimension(kernel, specialisation, i)); i++)
    append(&dimensions, Py_BuildValue("szz", dimension->name, dimension->default_value, dimension->minimum));
  return Py_BuildValue("NN", arguments, dimensions);
}

PyObject *describe_kernel(const tilecast_kernel *kernel) {
  const tilecast_kernel_info *info = tilecast_describe_kernel(kernel);
  PyObject *specialisations = PyList_New(0);
  for (size_t i = 0; i < info->specialisation_count; i++)
    append(&specialisations, describe_specialisation(kernel, i));
  return Py_BuildValue("szN", info->name, info->operator_name, specialisations);
}
