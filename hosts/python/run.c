/* Runs a session with the GIL released, in a way that Ctrl-C and other threads can cancel. */
#include "hosts/python/native.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SESSION, OUTPUT_NAMES, INPUTS, SIGNATURE, TIMEOUT, CANCEL, ARGUMENT_COUNT };

typedef struct released_thread {
  PyThreadState *state;
  PyObject *cancel; /* A threading.Event, or None. */
} released_thread;

static bool is_set(PyObject *event) {
  PyObject *answer = PyObject_CallMethod(event, "is_set", NULL);
  bool result = answer == NULL || PyObject_IsTrue(answer) != 0;
  Py_XDECREF(answer);
  return result;
}

static bool should_stop(void *context) {
  released_thread *thread = context;
  /* Only the main thread handles signals, so the others need not wait for the GIL. */
  if (thread->cancel == Py_None && syscall(SYS_gettid) != getpid()) return false;
  PyEval_RestoreThread(thread->state);
  bool stop = PyErr_Occurred() != NULL || PyErr_CheckSignals() != 0 ||
              (thread->cancel != Py_None && is_set(thread->cancel));
  thread->state = PyEval_SaveThread();
  return stop;
}

/* An unknown signature has no outputs; the run reports it. */
static size_t count_outputs(const kiln_session *session, const kiln_run_options *options) {
  if (options->output_count > 0) return options->output_count;
  const kiln_signature *signature = NULL;
  for (size_t i = 0; (signature = kiln_session_signature(session, i)) != NULL; i++) {
    if (options->signature == NULL || strcmp(signature->name, options->signature) == 0) {
      return signature->output_count;
    }
  }
  return 0;
}

bool run_interruptibly(kiln_session *session, kiln_run_options options, const kiln_array *inputs,
                       size_t input_count, PyObject *cancel, kiln_array **out_outputs,
                       size_t output_count) {
  released_thread thread = {.state = PyEval_SaveThread(), .cancel = cancel};
  options.interrupt = should_stop;
  options.interrupt_context = &thread;
  kiln_status *status = kiln_session_run(session, &options, inputs, input_count, out_outputs);
  PyEval_RestoreThread(thread.state);
  pass_on_messages();

  if (PyErr_Occurred() == NULL) {
    Py_XDECREF(none_or_raise(status));
    return PyErr_Occurred() == NULL;
  }
  /* Most often it is a KeyboardInterrupt, which stands in for the status. */
  for (size_t i = 0; status == NULL && i < output_count; i++) {
    kiln_array_destroy(out_outputs[i]);
  }
  kiln_status_destroy(status);
  return false;
}

static PyObject *run_released(kiln_session *session, kiln_run_options options,
                              const borrowed_arrays *inputs, PyObject *cancel) {
  size_t count = count_outputs(session, &options);
  kiln_array **outputs = PyMem_New(kiln_array *, count);
  if (outputs == NULL) return PyErr_NoMemory();
  bool has_run =
      run_interruptibly(session, options, inputs->arrays, inputs->count, cancel, outputs, count);
  PyObject *result = has_run ? adopt_arrays(outputs, count) : NULL;
  PyMem_Free(outputs);
  return result;
}

static bool parse_options(PyObject *const *arguments, kiln_run_options *options) {
  if (arguments[SIGNATURE] != Py_None) {
    options->signature = text_of(arguments[SIGNATURE]);
    if (options->signature == NULL) return false;
  }
  if (arguments[TIMEOUT] != Py_None) {
    options->timeout_seconds = PyFloat_AsDouble(arguments[TIMEOUT]);
    if (!(options->timeout_seconds > 0)) {
      PyErr_Format(error_type, "timeout: expected seconds above 0, got %R", arguments[TIMEOUT]);
      return false;
    }
  }
  options->outputs = texts_of(arguments[OUTPUT_NAMES]);
  if (options->outputs == NULL) return false;
  options->output_count = PyTuple_Size(arguments[OUTPUT_NAMES]);
  return true;
}

PyObject *run_session(PyObject *module, PyObject *const *arguments, Py_ssize_t argument_count) {
  if (argument_count != ARGUMENT_COUNT) {
    return PyErr_Format(PyExc_TypeError, "run takes %d arguments", ARGUMENT_COUNT);
  }
  kiln_session *session = NULL;
  kiln_run_options options = {.struct_size = sizeof options};
  if (!parse_session(arguments[SESSION], &session) || !parse_options(arguments, &options)) {
    return NULL;
  }
  borrowed_arrays inputs;
  borrow_outcome outcome = borrow_arrays(arguments[INPUTS], &inputs);
  PyObject *result = NULL;
  if (outcome == BORROW_DONE) result = run_released(session, options, &inputs, arguments[CANCEL]);
  if (outcome == BORROW_NEEDS_CONVERSION) result = Py_NewRef(Py_None);
  return_arrays(&inputs);
  PyMem_Free((void *)options.outputs);
  return result;
}
