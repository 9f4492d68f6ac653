/* Takes Kiln's messages to the logger "kiln".

   The callback cannot wait for the GIL: a thread that holds it may be waiting for the compilation
   that is calling, in order to fork or to destroy a session. So messages are put on a stack,
   without a lock, and the next call that returns to Python passes them on. */
#include "hosts/python/native.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct message {
  struct message *next;
  kiln_log_level level;
  char text[];
} message;

static _Atomic(message *) latest;
static PyObject *logger;

void keep_message(void *context, kiln_log_level level, const char *text) {
  size_t bytes = strlen(text) + 1;
  message *kept = malloc(sizeof *kept + bytes);
  if (kept == NULL) return;
  kept->level = level;
  memcpy(kept->text, text, bytes);
  kept->next = atomic_load(&latest);
  while (!atomic_compare_exchange_weak(&latest, &kept->next, kept)) {
    /* Another thread came first, and `next` is now its message. */
  }
}

static message *take_in_order(void) {
  message *earliest = NULL;
  message *taken = atomic_exchange(&latest, NULL);
  while (taken != NULL) {
    message *before = taken->next;
    taken->next = earliest;
    earliest = taken;
    taken = before;
  }
  return earliest;
}

/* What a handler raises must not undo a call that has taken effect. */
static void pass_on(const message *kept) {
  const char *method = kept->level == KILN_LOG_WARNING ? "warning" : "info";
  PyObject *result = PyObject_CallMethod(logger, method, "N", decode(kept->text));
  if (result == NULL && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
    PyErr_Clear();
    PyErr_SetInterrupt();
  } else if (result == NULL) {
    PyErr_WriteUnraisable(logger);
  }
  Py_XDECREF(result);
}

void pass_on_messages(void) {
  if (atomic_load_explicit(&latest, memory_order_relaxed) == NULL) return;
  PyObject *type = NULL;
  PyObject *value = NULL;
  PyObject *traceback = NULL;
  PyErr_Fetch(&type, &value, &traceback);
  message *kept = take_in_order();
  while (kept != NULL) {
    message *next = kept->next;
    pass_on(kept);
    free(kept);
    kept = next;
  }
  PyErr_Restore(type, value, traceback);
}

/* The parent will log them. */
static void forget_messages(void) {
  atomic_store(&latest, NULL);
}

bool import_logging(void) {
  PyObject *logging = PyImport_ImportModule("logging");
  if (logging == NULL) return false;
  logger = PyObject_CallMethod(logging, "getLogger", "s", "kiln");
  Py_DECREF(logging);
  pthread_atfork(NULL, NULL, forget_messages);
  return logger != NULL;
}
