/* Statuses, strings and sessions, between C and Python. */
#include "hosts/python/native.h"

#include <string.h>

static const char SESSION_CAPSULE[] = "kiln.session";

PyObject *error_type;
PyObject *cancelled_type;

PyObject *none_or_raise(kiln_status *status) {
  if (status == NULL) return Py_NewRef(Py_None);
  PyObject *type = kiln_status_code(status) == KILN_CANCELLED ? cancelled_type : error_type;
  PyErr_Format(type, "%s", kiln_status_message(status));
  kiln_status_destroy(status);
  return NULL;
}

const char *text_of(PyObject *object) {
  Py_ssize_t length = 0;
  const char *text = PyUnicode_AsUTF8AndSize(object, &length);
  if (text != NULL && strlen(text) == (size_t)length) return text;
  PyErr_Clear();
  PyErr_Format(error_type, "expected a string of valid Unicode without NUL, got %R", object);
  return NULL;
}

PyObject *decode(const char *text) {
  if (text == NULL) return Py_NewRef(Py_None);
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

const char **texts_of(PyObject *tuple) {
  Py_ssize_t count = PyTuple_Size(tuple);
  if (count < 0) return NULL;
  const char **texts = PyMem_New(const char *, count);
  if (texts == NULL) {
    PyErr_NoMemory();
    return NULL;
  }
  for (Py_ssize_t i = 0; i < count; i++) {
    texts[i] = text_of(PyTuple_GetItem(tuple, i));
    if (texts[i] == NULL) {
      PyMem_Free(texts);
      return NULL;
    }
  }
  return texts;
}

int parse_session(PyObject *capsule, void *out_session) {
  kiln_session *session = PyCapsule_GetPointer(capsule, SESSION_CAPSULE);
  *(kiln_session **)out_session = session;
  return session != NULL;
}

static void destroy_session(PyObject *capsule) {
  kiln_session_destroy(PyCapsule_GetPointer(capsule, SESSION_CAPSULE));
  pass_on_messages();
}

PyObject *wrap_session(kiln_session *session) {
  PyObject *capsule = PyCapsule_New(session, SESSION_CAPSULE, destroy_session);
  if (capsule == NULL) kiln_session_destroy(session);
  return capsule;
}
