// Hands the tables of dtypes, targets and GPUs to dtypes.py and targets.py.
#include "common/dtypes.h"
#include "common/gpus.h"
#include "native.h"

static PyObject *list_dtypes(void) {
  PyObject *rows = PyList_New(0);
  for (const DTypeInfo *info = DTYPE_TABLE; info < DTYPE_TABLE + DTYPE_ROWS; info++) {
    if (!info->name) continue;
    append(&rows, Py_BuildValue("ssiizzi", info->name, info->framework, info->dlpack.code, info->dlpack.bits,
                                info->safetensors, info->triton_short, info->format.mantissa_bits));
  }
  return rows;
}

static PyObject *list_features(const Target *target) {
  PyObject *names = PyList_New(0);
  for (TargetFeature feature = 0; feature < FEATURE_COUNT; feature++)
    if (target_supports(target, feature)) append(&names, PyUnicode_FromString(FEATURE_NAMES[feature]));
  return names;
}

static PyObject *list_targets(void) {
  PyObject *rows = PyList_New(0);
  for (const Target *target = TARGET_TABLE; target < TARGET_TABLE + TARGET_ROWS; target++)
    append(&rows, Py_BuildValue("siNN", target->name, target->capability, PyBool_FromLong(target->exact),
                                list_features(target)));
  return rows;
}

static PyObject *list_gpus(void) {
  PyObject *rows = PyList_New(0);
  for (const GpuModel *model = GPU_TABLE; model < GPU_TABLE + GPU_ROWS; model++)
    append(&rows, Py_BuildValue("si", model->name, model->capability));
  return rows;
}

PyObject *find_nearest_target(PyObject *module, PyObject *arguments) {
  (void)module;
  int capability;
  if (!PyArg_ParseTuple(arguments, "i", &capability)) return NULL;
  return PyLong_FromSsize_t(nearest_target(capability) - TARGET_TABLE);
}

// Takes the reference to `rows`, which is null after a failure.
static bool add_table(PyObject *module, const char *name, PyObject *rows) {
  bool added = PyModule_AddObjectRef(module, name, rows) == 0;
  Py_XDECREF(rows);
  return added;
}

bool add_tables(PyObject *module) {
  return add_table(module, "dtypes", list_dtypes()) && add_table(module, "targets", list_targets()) &&
         add_table(module, "gpus", list_gpus());
}
