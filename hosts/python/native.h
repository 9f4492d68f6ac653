/* What the files of the extension module kiln._native share. It keeps to Python's stable ABI. */
#ifndef KILN_HOSTS_PYTHON_NATIVE_H
#define KILN_HOSTS_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

#include "kiln/kiln.h"

#define WITHOUT_GIL(statement)                   \
  do {                                           \
    PyThreadState *saved_ = PyEval_SaveThread(); \
    statement;                                   \
    PyEval_RestoreThread(saved_);                \
  } while (0)

/* convert.c. As in Python's own API, NULL or false means that an exception is set. */

extern PyObject *error_type;
extern PyObject *cancelled_type;

/* Consumes the status. Gives None for success. */
PyObject *none_or_raise(kiln_status *status);

/* The text lives as long as the object. */
const char *text_of(PyObject *object);

/* None for NULL. Bytes that are not UTF-8 are replaced. */
PyObject *decode(const char *text);

/* The texts of a tuple of strings. The caller frees the list with PyMem_Free. */
const char **texts_of(PyObject *tuple);

/* For "O&" formats, from a capsule. */
int parse_session(PyObject *capsule, void *out_session);
PyObject *wrap_session(kiln_session *session);

/* arrays.c */

bool import_numpy(void);

/* Views of NumPy arrays, which stay alive while the GIL is released. */
typedef struct borrowed_arrays {
  PyObject *owners;
  PyObject *strings; /* A list that keeps what arrays of strings point to, or NULL. */
  kiln_array *arrays;
  size_t count;
} borrowed_arrays;

typedef enum borrow_outcome {
  BORROW_DONE,
  BORROW_NEEDS_CONVERSION, /* Not a dict of arrays that Kiln can read in place. */
  BORROW_FAILED,
} borrow_outcome;

/* Whatever the outcome, the caller then calls return_arrays. */
borrow_outcome borrow_arrays(PyObject *arrays_by_name, borrowed_arrays *out_borrowed);
void return_arrays(borrowed_arrays *borrowed);

/* A list of NumPy arrays that own these without a copy, with None for NULL. Consumes them all. */
PyObject *adopt_arrays(kiln_array **arrays, size_t count);

/* graph.c */

PyObject *create_graph(PyObject *module, PyObject *unused);
PyObject *add_input(PyObject *module, PyObject *arguments);
PyObject *add_constant(PyObject *module, PyObject *arguments);
PyObject *add_node(PyObject *module, PyObject *arguments);
PyObject *add_output(PyObject *module, PyObject *arguments);
PyObject *create_from_graph(PyObject *module, PyObject *arguments);

/* log.c */

bool import_logging(void);

/* Needs no GIL. */
kiln_log_callback keep_message;

/* Logs what has been kept, and leaves any exception as it is. */
void pass_on_messages(void);

/* module.c */

PyObject *describe_port(const kiln_port *port);

/* run.c */

/* Releases the GIL. Ctrl-C stops the run, as does the threading.Event `cancel` unless it is None.
 */
bool run_interruptibly(kiln_session *session, kiln_run_options options, const kiln_array *inputs,
                       size_t input_count, PyObject *cancel, kiln_array **out_outputs,
                       size_t output_count);

PyObject *run_session(PyObject *module, PyObject *const *arguments, Py_ssize_t argument_count);

/* strings.c. The first gives texts that last as long as the list `keeper`. On failure, they give
   NULL and false with an exception. */
const char **borrow_strings(PyObject *const *items, Py_ssize_t count, PyObject *keeper);
bool make_strings(const char *const *texts, Py_ssize_t count, PyObject **out_items);

/* For an array of NumPy's `str`. It spares ASCII text the making of an object for each item. */
borrow_outcome borrow_padded_strings(const uint32_t *characters, Py_ssize_t count, Py_ssize_t width,
                                     PyObject *keeper, const void **out_texts);

/* tensors.c */

enum { MAX_RANK = 12 };

/* What the view of a PyTorch tensor points into. */
typedef struct borrowed_tensor {
  PyObject *owner; /* The tensor, or a dense copy. The caller releases it, even after a failure. */
  int64_t shape[MAX_RANK];
} borrowed_tensor;

bool intern_tensor_names(void);

/* `dtypes` maps PyTorch's element types to the numbers of Kiln's. */
bool borrow_tensor(PyObject *tensor, PyObject *dtypes, borrowed_tensor *out_borrowed,
                   kiln_array *out_array);
PyObject *run_tensors(PyObject *module, PyObject *arguments);

#endif
