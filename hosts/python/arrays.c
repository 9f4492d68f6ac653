/* Passes arrays between NumPy and Kiln without copies. */
#include "hosts/python/native.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

static const char ARRAY_CAPSULE[] = "kiln.array";
static const kiln_dtype NO_DTYPE = 0;

/* NumPy has no bf16. The package ml_dtypes registers one, under a number that varies. */
static const int NUMPY_TYPES[] = {
    [KILN_BOOL] = NPY_BOOL,   [KILN_I8] = NPY_INT8,       [KILN_I16] = NPY_INT16,
    [KILN_I32] = NPY_INT32,   [KILN_I64] = NPY_INT64,     [KILN_U8] = NPY_UINT8,
    [KILN_U16] = NPY_UINT16,  [KILN_U32] = NPY_UINT32,    [KILN_U64] = NPY_UINT64,
    [KILN_F16] = NPY_FLOAT16, [KILN_BF16] = NPY_NOTYPE,   [KILN_F32] = NPY_FLOAT32,
    [KILN_F64] = NPY_FLOAT64, [KILN_STRING] = NPY_OBJECT,
};

bool import_numpy(void) {
  return _import_array() == 0;
}

static PyArray_Descr *describe_bfloat16(void) {
  PyObject *module = PyImport_ImportModule("ml_dtypes");
  if (module == NULL) {
    PyErr_SetString(error_type, "a bfloat16 array needs the package ml_dtypes; install it");
    return NULL;
  }
  PyObject *type = PyObject_GetAttrString(module, "bfloat16");
  PyArray_Descr *description = type == NULL ? NULL : PyArray_DescrFromTypeObject(type);
  Py_XDECREF(type);
  Py_DECREF(module);
  return description;
}

static bool is_bfloat16(int numpy_type) {
  PyArray_Descr *bfloat16 = describe_bfloat16();
  if (bfloat16 == NULL) PyErr_Clear();
  bool matches = bfloat16 != NULL && bfloat16->type_num == numpy_type;
  Py_XDECREF((PyObject *)bfloat16);
  return matches;
}

static kiln_dtype dtype_of(const PyArrayObject *array) {
  int numpy_type = PyArray_TYPE(array);
  if (numpy_type == NPY_LONGLONG) return KILN_I64;
  if (numpy_type == NPY_ULONGLONG) return KILN_U64;
  if (numpy_type == NPY_UNICODE) return KILN_STRING;
  for (kiln_dtype dtype = KILN_BOOL; dtype <= KILN_STRING; dtype++) {
    if (NUMPY_TYPES[dtype] == numpy_type) return dtype;
  }
  return is_bfloat16(numpy_type) ? KILN_BF16 : NO_DTYPE;
}

/* NumPy takes any other byte as true too, and Pillow's bitmaps hold 255. */
static bool holds_only_zeros_and_ones(PyArrayObject *array) {
  const uint8_t *bytes = PyArray_DATA(array);
  npy_intp count = PyArray_SIZE(array);
  uint8_t bits = 0;
  /* Four parts are read side by side, which a core fetches sooner than one. */
  npy_intp part = count / 4;
  for (npy_intp i = 0; i < part; i++) {
    bits |= bytes[i] | bytes[part + i] | bytes[2 * part + i] | bytes[3 * part + i];
  }
  for (npy_intp i = 4 * part; i < count; i++) {
    bits |= bytes[i];
  }
  return bits <= 1;
}

static borrow_outcome borrow_array(PyObject *name, PyObject *value, borrowed_arrays *borrowed) {
  kiln_array *out_array = &borrowed->arrays[borrowed->count++];
  if (!PyArray_Check(value)) return BORROW_NEEDS_CONVERSION;
  PyArrayObject *array = (PyArrayObject *)value;
  kiln_dtype dtype = dtype_of(array);
  if (dtype == NO_DTYPE || !PyArray_ISCARRAY_RO(array)) return BORROW_NEEDS_CONVERSION;
  if (dtype == KILN_BOOL && !holds_only_zeros_and_ones(array)) return BORROW_NEEDS_CONVERSION;
  *out_array = (kiln_array){.name = text_of(name),
                            .dtype = dtype,
                            .rank = PyArray_NDIM(array),
                            .shape = PyArray_DIMS(array),
                            .data = PyArray_DATA(array)};
  if (out_array->name == NULL) return BORROW_FAILED;
  if (dtype != KILN_STRING) return BORROW_DONE;
  if (borrowed->strings == NULL) borrowed->strings = PyList_New(0);
  if (borrowed->strings == NULL) return BORROW_FAILED;
  if (PyArray_TYPE(array) == NPY_UNICODE) {
    Py_ssize_t width = PyArray_ITEMSIZE(array) / (Py_ssize_t)sizeof(uint32_t);
    return borrow_padded_strings(PyArray_DATA(array), PyArray_SIZE(array), width, borrowed->strings,
                                 &out_array->data);
  }
  out_array->data = (const void *)borrow_strings((PyObject **)PyArray_DATA(array),
                                                 PyArray_SIZE(array), borrowed->strings);
  return out_array->data == NULL ? BORROW_FAILED : BORROW_DONE;
}

borrow_outcome borrow_arrays(PyObject *arrays_by_name, borrowed_arrays *out_borrowed) {
  *out_borrowed = (borrowed_arrays){0};
  if (!PyDict_CheckExact(arrays_by_name)) return BORROW_NEEDS_CONVERSION;
  /* Another thread may change the caller's dict during the run. */
  out_borrowed->owners = PyDict_Copy(arrays_by_name);
  if (out_borrowed->owners == NULL) return BORROW_FAILED;
  out_borrowed->arrays = PyMem_New(kiln_array, PyDict_Size(out_borrowed->owners));
  if (out_borrowed->arrays == NULL) {
    PyErr_NoMemory();
    return BORROW_FAILED;
  }
  PyObject *name = NULL;
  PyObject *value = NULL;
  Py_ssize_t position = 0;
  while (PyDict_Next(out_borrowed->owners, &position, &name, &value)) {
    borrow_outcome outcome = borrow_array(name, value, out_borrowed);
    if (outcome != BORROW_DONE) return outcome;
  }
  return BORROW_DONE;
}

void return_arrays(borrowed_arrays *borrowed) {
  Py_XDECREF(borrowed->owners);
  Py_XDECREF(borrowed->strings);
  PyMem_Free(borrowed->arrays);
}

static void destroy_array(PyObject *capsule) {
  kiln_array_destroy(PyCapsule_GetPointer(capsule, ARRAY_CAPSULE));
}

static PyObject *view_array(const kiln_array *array) {
  PyArray_Descr *description = array->dtype == KILN_BF16
                                   ? describe_bfloat16()
                                   : PyArray_DescrFromType(NUMPY_TYPES[array->dtype]);
  if (description == NULL) return NULL;
  return PyArray_NewFromDescr(&PyArray_Type, description, array->rank, array->shape, NULL,
                              (void *)array->data, NPY_ARRAY_CARRAY, NULL);
}

/* A new array of objects starts with NULL in each place. */
static PyObject *adopt_strings(kiln_array *array) {
  PyObject *copy = PyArray_SimpleNew(array->rank, array->shape, NPY_OBJECT);
  PyArrayObject *items = (PyArrayObject *)copy;
  if (copy != NULL && !make_strings((const char *const *)array->data, PyArray_SIZE(items),
                                    (PyObject **)PyArray_DATA(items))) {
    Py_CLEAR(copy);
  }
  kiln_array_destroy(array);
  return copy;
}

static PyObject *adopt_array(kiln_array *array) {
  if (array == NULL) return Py_NewRef(Py_None);
  if (array->dtype == KILN_STRING) return adopt_strings(array);
  PyObject *view = view_array(array);
  PyObject *owner = view == NULL ? NULL : PyCapsule_New(array, ARRAY_CAPSULE, destroy_array);
  if (owner == NULL) kiln_array_destroy(array);
  if (owner == NULL || PyArray_SetBaseObject((PyArrayObject *)view, owner) != 0) Py_CLEAR(view);
  return view;
}

PyObject *adopt_arrays(kiln_array **arrays, size_t count) {
  PyObject *list = PyList_New((Py_ssize_t)count);
  for (size_t i = 0; i < count; i++) {
    if (list == NULL) {
      kiln_array_destroy(arrays[i]);
      continue;
    }
    PyObject *item = adopt_array(arrays[i]);
    if (item == NULL || PyList_SetItem(list, (Py_ssize_t)i, item) != 0) Py_CLEAR(list);
  }
  return list;
}
