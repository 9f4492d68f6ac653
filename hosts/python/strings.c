/* Between NumPy's arrays and Kiln's arrays of strings. */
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

/* Room for `count` pointers, and then for `bytes_each` more for each. */
static const char **make_table(Py_ssize_t count, Py_ssize_t bytes_each, PyObject *keeper) {
  Py_ssize_t bytes = (count + 1) * ((Py_ssize_t)sizeof(char *) + bytes_each);
  PyObject *table = PyByteArray_FromStringAndSize(NULL, bytes);
  bool is_kept = table != NULL && PyList_Append(keeper, table) == 0;
  Py_XDECREF(table);
  return is_kept ? (const char **)PyByteArray_AsString(table) : NULL;
}

/* Returns false unless the padded text is ASCII, with no NUL before its end. */
static bool narrow_text(const uint32_t *characters, Py_ssize_t width, char *out_text) {
  uint32_t bits = 0;
  size_t length = 0;
  for (Py_ssize_t i = 0; i < width; i++) {
    out_text[i] = (char)characters[i];
    bits |= characters[i];
    length += characters[i] != 0;
  }
  out_text[width] = '\0';
  return bits <= INT8_MAX && strlen(out_text) == length;
}

borrow_outcome borrow_padded_strings(const uint32_t *characters, Py_ssize_t count, Py_ssize_t width,
                                     PyObject *keeper, const void **out_texts) {
  const char **texts = make_table(count, width + 1, keeper);
  if (texts == NULL) return BORROW_FAILED;
  for (Py_ssize_t i = 0; i < count; i++) {
    char *text = (char *)(texts + count) + i * (width + 1);
    if (!narrow_text(characters + i * width, width, text)) return BORROW_NEEDS_CONVERSION;
    texts[i] = text;
  }
  *out_texts = (const void *)texts;
  return BORROW_DONE;
}

/* The keeper gets the items too, since another thread may replace those of the array. */
const char **borrow_strings(PyObject *const *items, Py_ssize_t count, PyObject *keeper) {
  const char **texts = make_table(count, 0, keeper);
  if (texts == NULL) return NULL;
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
