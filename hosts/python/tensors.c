/* Runs a session on PyTorch's tensors and threads. It knows a tensor only by its Python methods, so
   it needs no header of PyTorch. NumPy is no way in: it lacks bf16, and a tensor that has been
   viewed as an array can never be resized again. */
#include "hosts/python/native.h"

#include <stdatomic.h>
#include <string.h>

static PyObject *contiguous_name, *data_ptr_name, *dtype_name, *nbytes_name, *shape_name;

bool intern_tensor_names(void) {
  contiguous_name = PyUnicode_InternFromString("contiguous");
  data_ptr_name = PyUnicode_InternFromString("data_ptr");
  dtype_name = PyUnicode_InternFromString("dtype");
  nbytes_name = PyUnicode_InternFromString("nbytes");
  shape_name = PyUnicode_InternFromString("shape");
  return PyErr_Occurred() == NULL;
}

/* Consumes the object. Like the functions below, it leaves an exception if it fails. */
static int64_t take_integer(PyObject *object) {
  int64_t integer = object == NULL ? 0 : PyLong_AsLongLong(object);
  Py_XDECREF(object);
  return integer;
}

static void *data_of(PyObject *tensor) {
  PyObject *address = PyObject_CallMethodObjArgs(tensor, data_ptr_name, NULL);
  void *data = address == NULL ? NULL : PyLong_AsVoidPtr(address);
  Py_XDECREF(address);
  return data;
}

static kiln_dtype dtype_of(PyObject *tensor, PyObject *dtypes) {
  PyObject *dtype = PyObject_GetAttr(tensor, dtype_name);
  int64_t number = take_integer(dtype == NULL ? NULL : PyObject_GetItem(dtypes, dtype));
  Py_XDECREF(dtype);
  return (kiln_dtype)number;
}

static int32_t read_shape(PyObject *tensor, int64_t *out_shape) {
  PyObject *shape = PyObject_GetAttr(tensor, shape_name);
  Py_ssize_t rank = shape == NULL ? 0 : PyTuple_Size(shape);
  if (rank > MAX_RANK) PyErr_Format(error_type, "a tensor has more than %d axes", MAX_RANK);
  for (Py_ssize_t axis = 0; axis < rank && rank <= MAX_RANK; axis++) {
    out_shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
  }
  Py_XDECREF(shape);
  return (int32_t)rank;
}

bool borrow_tensor(PyObject *tensor, PyObject *dtypes, borrowed_tensor *out_borrowed,
                   kiln_array *out_array) {
  PyObject *dense = out_borrowed->owner = PyObject_CallMethodObjArgs(tensor, contiguous_name, NULL);
  *out_array = (kiln_array){.shape = out_borrowed->shape};
  if (PyErr_Occurred() == NULL) out_array->dtype = dtype_of(dense, dtypes);
  if (PyErr_Occurred() == NULL) out_array->rank = read_shape(dense, out_borrowed->shape);
  if (PyErr_Occurred() == NULL) out_array->data = data_of(dense);
  return PyErr_Occurred() == NULL;
}

/* Threads */

/* GOMP_parallel, which GCC's, LLVM's and Intel's OpenMP libraries all have. */
typedef void openmp_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags);

typedef struct openmp_team {
  openmp_parallel *parallel;
  unsigned thread_count;
} openmp_team;

typedef struct shared_loop {
  size_t count;
  void (*task)(void *argument, size_t index);
  void *argument;
  atomic_size_t next;
} shared_loop;

static void take_tasks(void *data) {
  shared_loop *loop = data;
  for (size_t index = loop->next++; index < loop->count; index = loop->next++) {
    loop->task(loop->argument, index);
  }
}

/* The whole team is asked for, since GCC's library ends the threads that a smaller one leaves. */
static void lend_openmp(void *context, size_t count, void (*task)(void *, size_t), void *argument) {
  const openmp_team *team = context;
  team->parallel(take_tasks, &(shared_loop){count, task, argument}, team->thread_count, 0);
}

/* Running */

typedef struct destination {
  void *data;
  size_t bytes;
} destination;

typedef struct tensor_run {
  size_t input_count;
  borrowed_tensor *borrowed;
  kiln_array *inputs;
  size_t output_count;
  destination *destinations;
  kiln_array **outputs;
} tensor_run;

static size_t bytes_of(const kiln_array *array) {
  size_t bytes = kiln_dtype_bytes(array->dtype);
  for (int axis = 0; axis < array->rank; axis++) {
    bytes *= array->shape[axis];
  }
  return bytes;
}

static void *place_output(void *context, size_t index, const kiln_array *output) {
  const destination *place = (const destination *)context + index;
  return bytes_of(output) == place->bytes ? place->data : NULL;
}

static bool borrow_all(tensor_run *run, PyObject *inputs, PyObject *outputs, PyObject *dtypes) {
  for (size_t i = 0; i < run->input_count; i++) {
    PyObject *tensor = PyTuple_GetItem(inputs, (Py_ssize_t)i);
    if (!borrow_tensor(tensor, dtypes, &run->borrowed[i], &run->inputs[i])) return false;
  }
  for (size_t i = 0; i < run->output_count; i++) {
    PyObject *tensor = PyTuple_GetItem(outputs, (Py_ssize_t)i);
    run->destinations[i].data = data_of(tensor);
    if (PyErr_Occurred() != NULL) return false;
    run->destinations[i].bytes = take_integer(PyObject_GetAttr(tensor, nbytes_name));
    if (PyErr_Occurred() != NULL) return false;
  }
  return true;
}

/* Copies the results that the run did not write in place, and destroys all. */
static void deliver(const tensor_run *run) {
  for (size_t i = 0; i < run->output_count; i++) {
    const destination *place = &run->destinations[i];
    kiln_array *result = run->outputs[i];
    if (bytes_of(result) != place->bytes) {
      PyErr_Format(error_type, "a result takes %zu bytes, but PyTorch expects %zu",
                   bytes_of(result), place->bytes);
    } else if (result->data != place->data && place->bytes > 0) {
      memcpy(place->data, result->data, place->bytes);
    }
    kiln_array_destroy(result);
  }
}

static void run_in_place(kiln_session *session, const tensor_run *run, openmp_team *team) {
  kiln_run_options options = {.struct_size = sizeof options,
                              .parallel_loop = team->parallel == NULL ? NULL : lend_openmp,
                              .parallel_loop_context = team,
                              .place_output = place_output,
                              .place_output_context = run->destinations};
  if (run_interruptibly(session, options, run->inputs, run->input_count, Py_None, run->outputs,
                        run->output_count)) {
    deliver(run);
  }
}

PyObject *run_tensors(PyObject *module, PyObject *arguments) {
  kiln_session *session = NULL;
  PyObject *inputs = NULL;
  PyObject *outputs = NULL;
  PyObject *dtypes = NULL;
  unsigned long parallel = 0;
  openmp_team team = {0};
  if (!PyArg_ParseTuple(arguments, "O&O!O!OkI", parse_session, &session, &PyTuple_Type, &inputs,
                        &PyTuple_Type, &outputs, &dtypes, &parallel, &team.thread_count)) {
    return NULL;
  }
  team.parallel = (openmp_parallel *)parallel;
  tensor_run run = {.input_count = PyTuple_Size(inputs),
                    .output_count = kiln_session_signature(session, 0)->output_count};
  if ((size_t)PyTuple_Size(outputs) != run.output_count) {
    return PyErr_Format(PyExc_ValueError, "expected %zu outputs", run.output_count);
  }
  run.borrowed = PyMem_Calloc(run.input_count, sizeof *run.borrowed);
  run.inputs = PyMem_New(kiln_array, run.input_count);
  run.destinations = PyMem_New(destination, run.output_count);
  run.outputs = PyMem_New(kiln_array *, run.output_count);
  if (!run.borrowed || !run.inputs || !run.destinations || !run.outputs) {
    PyErr_NoMemory();
  } else if (borrow_all(&run, inputs, outputs, dtypes)) {
    run_in_place(session, &run, &team);
  }
  for (size_t i = 0; run.borrowed != NULL && i < run.input_count; i++) {
    Py_XDECREF(run.borrowed[i].owner);
  }
  PyMem_Free(run.borrowed);
  PyMem_Free(run.inputs);
  PyMem_Free(run.destinations);
  PyMem_Free((void *)run.outputs);
  return PyErr_Occurred() == NULL ? Py_NewRef(Py_None) : NULL;
}
