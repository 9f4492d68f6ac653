/* Between NumPy's arrays of objects and Kiln's arrays of strings. */
#include "hosts/python/native.h"

#include <string.h>

/* It points into the object. NULL with an exception if that is no string. */
static const char *text_in(PyObject *item) {
  if (!PyBytes_Check(item)) return text_of(item);
  const char *text = PyBytes_AsString(item);
  if (strlen(text) == (size_t)PyBytes_Size(item)) return text;
  PyErr_Format(error_type, "expected bytes without NUL, got %R", item);
  return NULL;
}

/* The keeper gets the items too, since another thread may replace those of the array. */
const char **borrow_strings(PyObject *const *items, Py_ssize_t count, PyObject *keeper) {
  PyObject *table = PyByteArray_FromStringAndSize(NULL, (count + 1) * (Py_ssize_t)sizeof(char *));
  bool is_kept = table != NULL && PyList_Append(keeper, table) == 0;
  Py_XDECREF(table);
  if (!is_kept) return NULL;
  const char **texts = (const char **)PyByteArray_AsString(table);
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *item = items[i] == NULL ? Py_None : items[i];
    if (PyList_Append(keeper, item) != 0) return NULL;
    texts[i] = text_in(item);
    if (texts[i] == NULL) return NULL;
  }
  return texts;
}

bool make_strings(const char *const *texts, Py_ssize_t count, PyObject **out_items) {
  for (Py_ssize_t i = 0; i < count; i++) {
    out_items[i] = PyUnicode_DecodeUTF8(texts[i], (Py_ssize_t)strlen(texts[i]), "surrogateescape");
    if (out_items[i] == NULL) return false;
  }
  return true;
}
