/* The module kiln._native: the C API, call for call. kiln/_native.pyi gives the types. */
#include "hosts/python/native.h"

#include <stdlib.h>
#include <string.h>

#include "base/files/external_path.h"

static kiln_status *open_session(const char *model, size_t length, const char *kind,
                                 const kiln_session_options *options, kiln_session **out_session) {
  if (strcmp(kind, "path") == 0) return kiln_session_create(model, options, out_session);
  if (strcmp(kind, "compiled") == 0) return kiln_session_load_compiled(model, options, out_session);
  return kiln_session_create_from_bytes(model, length, options, out_session);
}

static PyObject *load(const char *model, size_t length, const char *kind,
                      const kiln_session_options *options) {
  kiln_session *session = NULL;
  kiln_status *status = NULL;
  WITHOUT_GIL(status = open_session(model, length, kind, options, &session));
  pass_on_messages();
  return status == NULL ? wrap_session(session) : none_or_raise(status);
}

/* From a tuple of names in which each input is followed by its output. */
static kiln_state *states_of(PyObject *tuple, size_t *out_count) {
  const char **names = texts_of(tuple);
  if (names == NULL) return NULL;
  *out_count = PyTuple_Size(tuple) / 2;
  kiln_state *states = PyMem_New(kiln_state, *out_count);
  if (states == NULL) PyErr_NoMemory();
  for (size_t i = 0; states != NULL && i < *out_count; i++) {
    states[i] = (kiln_state){.input = names[2 * i], .output = names[2 * i + 1]};
  }
  PyMem_Free(names);
  return states;
}

static PyObject *create(PyObject *module, PyObject *arguments) {
  const char *model = NULL;
  Py_ssize_t length = 0;
  const char *kind = NULL;
  Py_ssize_t threads = 0;
  PyObject *flags = NULL;
  PyObject *outputs = NULL;
  PyObject *states = NULL;
  PyObject *weights = NULL;
  if (!PyArg_ParseTuple(arguments, "y#snOO!O!O!", &model, &length, &kind, &threads, &flags,
                        &PyTuple_Type, &outputs, &PyTuple_Type, &states, &PyTuple_Type, &weights)) {
    return NULL;
  }
  kiln_session_options options = {.struct_size = sizeof options,
                                  .threads = threads,
                                  .flags = text_of(flags),
                                  .output_count = PyTuple_Size(outputs),
                                  .mutable_weight_count = PyTuple_Size(weights),
                                  .log = keep_message,
                                  .keeps_bytes = true /* The Session keeps them for pickling. */};
  if (options.flags != NULL) options.outputs = texts_of(outputs);
  if (options.outputs != NULL) options.states = states_of(states, &options.state_count);
  if (options.states != NULL) options.mutable_weights = texts_of(weights);
  PyObject *session = NULL;
  if (options.mutable_weights != NULL) session = load(model, length, kind, &options);
  PyMem_Free((void *)options.outputs);
  PyMem_Free((void *)options.states);
  PyMem_Free((void *)options.mutable_weights);
  return session;
}

static PyObject *clone_session(PyObject *module, PyObject *capsule) {
  kiln_session *session = NULL;
  if (!parse_session(capsule, &session)) return NULL;
  kiln_session *clone = NULL;
  kiln_status *status = NULL;
  WITHOUT_GIL(status = kiln_session_clone(session, &clone));
  return status == NULL ? wrap_session(clone) : none_or_raise(status);
}

/* Consumes the item, and on failure the list as well. */
static void append(PyObject **list, PyObject *item) {
  if (item == NULL || PyList_Append(*list, item) != 0) Py_CLEAR(*list);
  Py_XDECREF(item);
}

static PyObject *describe_shape(const kiln_port *port) {
  if (port->rank < 0) return Py_NewRef(Py_None);
  PyObject *shape = PyList_New(0);
  for (int axis = 0; shape != NULL && axis < port->rank; axis++) {
    int64_t size = port->shape[axis];
    append(&shape, size >= 0 ? PyLong_FromLongLong(size) : decode(port->dimension_names[axis]));
  }
  return shape;
}

PyObject *describe_port(const kiln_port *port) {
  return Py_BuildValue("NsN", decode(port->name), kiln_dtype_name(port->dtype),
                       describe_shape(port));
}

static PyObject *describe_ports(const kiln_port *ports, size_t count) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list != NULL && i < count; i++) {
    append(&list, describe_port(&ports[i]));
  }
  return list;
}

static PyObject *describe_signatures(PyObject *module, PyObject *capsule) {
  kiln_session *session = NULL;
  if (!parse_session(capsule, &session)) return NULL;
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list != NULL && kiln_session_signature(session, i) != NULL; i++) {
    const kiln_signature *signature = kiln_session_signature(session, i);
    append(&list, Py_BuildValue("NNN", decode(signature->name),
                                describe_ports(signature->inputs, signature->input_count),
                                describe_ports(signature->outputs, signature->output_count)));
  }
  return list;
}

static PyObject *describe_metadata(PyObject *module, PyObject *capsule) {
  kiln_session *session = NULL;
  if (!parse_session(capsule, &session)) return NULL;
  const kiln_metadata *metadata = kiln_session_metadata(session);
  PyObject *properties = PyList_New(0);
  for (size_t i = 0; properties != NULL && i < metadata->property_count; i++) {
    const kiln_property *property = &metadata->properties[i];
    append(&properties, Py_BuildValue("NN", decode(property->key), decode(property->value)));
  }
  return Py_BuildValue("(NNNNNL)NN", decode(metadata->producer_name), decode(metadata->graph_name),
                       decode(metadata->domain), decode(metadata->description),
                       decode(metadata->graph_description), (long long)metadata->version,
                       properties,
                       describe_ports(metadata->overridable, metadata->overridable_count));
}

static PyObject *describe_sequences(PyObject *module, PyObject *capsule) {
  kiln_session *session = NULL;
  if (!parse_session(capsule, &session)) return NULL;
  const kiln_metadata *metadata = kiln_session_metadata(session);
  return describe_ports(metadata->sequences, metadata->sequence_count);
}

static PyObject *describe_maps(PyObject *module, PyObject *capsule) {
  kiln_session *session = NULL;
  if (!parse_session(capsule, &session)) return NULL;
  const kiln_metadata *metadata = kiln_session_metadata(session);
  PyObject *maps = PyList_New(0);
  for (size_t i = 0; maps != NULL && i < metadata->map_count; i++) {
    const kiln_map_keys *map = &metadata->maps[i];
    PyObject *keys = PyList_New(0);
    for (size_t j = 0; keys != NULL && j < map->count; j++) {
      append(&keys, map->strings != NULL ? decode(map->strings[j])
                                         : PyLong_FromLongLong(map->integers[j]));
    }
    append(&maps, Py_BuildValue("NN", decode(map->name), keys));
  }
  return maps;
}

static PyObject *report(PyObject *module, PyObject *arguments) {
  kiln_session *session = NULL;
  int with_graph = 0;
  if (!PyArg_ParseTuple(arguments, "O&p", parse_session, &session, &with_graph)) return NULL;
  char *json = NULL;
  kiln_status *status = NULL;
  WITHOUT_GIL(status = kiln_session_report(session, with_graph ? KILN_REPORT_GRAPH : 0, &json));
  if (status != NULL) return none_or_raise(status);
  PyObject *text = decode(json);
  free(json);
  return text;
}

static PyObject *describe_variables(PyObject *module, PyObject *capsule) {
  kiln_session *session = NULL;
  if (!parse_session(capsule, &session)) return NULL;
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list != NULL && kiln_session_variable(session, i) != NULL; i++) {
    append(&list, describe_port(kiln_session_variable(session, i)));
  }
  return list;
}

static PyObject *read_variables(PyObject *module, PyObject *capsule) {
  kiln_session *session = NULL;
  if (!parse_session(capsule, &session)) return NULL;
  size_t count = 0;
  while (kiln_session_variable(session, count) != NULL) {
    count++;
  }
  kiln_array **values = PyMem_New(kiln_array *, count);
  if (values == NULL) return PyErr_NoMemory();
  kiln_status *status = NULL;
  WITHOUT_GIL(status = kiln_session_read_variables(session, values));
  PyObject *list = status == NULL ? adopt_arrays(values, count) : none_or_raise(status);
  PyMem_Free(values);
  return list;
}

static PyObject *assign(PyObject *module, PyObject *arguments) {
  kiln_session *session = NULL;
  PyObject *arrays = NULL;
  if (!PyArg_ParseTuple(arguments, "O&O", parse_session, &session, &arrays)) return NULL;
  borrowed_arrays values;
  borrow_outcome outcome = borrow_arrays(arrays, &values);
  kiln_status *status = NULL;
  if (outcome == BORROW_DONE) {
    WITHOUT_GIL(status = kiln_session_assign(session, values.arrays, values.count));
  } else if (outcome == BORROW_NEEDS_CONVERSION) {
    PyErr_SetString(PyExc_TypeError, "expected a dict of dense arrays");
  }
  return_arrays(&values);
  return outcome == BORROW_DONE ? none_or_raise(status) : NULL;
}

static PyObject *reset(PyObject *module, PyObject *capsule) {
  kiln_session *session = NULL;
  if (!parse_session(capsule, &session)) return NULL;
  kiln_status *status = NULL;
  WITHOUT_GIL(status = kiln_session_reset(session));
  return none_or_raise(status);
}

static PyObject *truncate_states(PyObject *module, PyObject *arguments) {
  kiln_session *session = NULL;
  long long length = 0;
  if (!PyArg_ParseTuple(arguments, "O&L", parse_session, &session, &length)) return NULL;
  kiln_status *status = NULL;
  WITHOUT_GIL(status = kiln_session_truncate(session, length));
  return none_or_raise(status);
}

static PyObject *run_number(PyObject *module, PyObject *capsule) {
  kiln_session *session = NULL;
  if (!parse_session(capsule, &session)) return NULL;
  return PyLong_FromUnsignedLongLong(kiln_session_run_number(session));
}

static PyObject *set_run_number(PyObject *module, PyObject *arguments) {
  kiln_session *session = NULL;
  unsigned long long number = 0;
  if (!PyArg_ParseTuple(arguments, "O&K", parse_session, &session, &number)) return NULL;
  kiln_session_set_run_number(session, number);
  return none_or_raise(NULL);
}

static PyObject *call_with_path(kiln_status *(*call)(kiln_session *, const char *),
                                PyObject *arguments) {
  kiln_session *session = NULL;
  const char *path = NULL;
  if (!PyArg_ParseTuple(arguments, "O&y", parse_session, &session, &path)) return NULL;
  kiln_status *status = NULL;
  WITHOUT_GIL(status = call(session, path));
  return none_or_raise(status);
}

static PyObject *save_variables(PyObject *module, PyObject *arguments) {
  return call_with_path(kiln_session_save_variables, arguments);
}

static PyObject *load_variables(PyObject *module, PyObject *arguments) {
  return call_with_path(kiln_session_load_variables, arguments);
}

static PyObject *lies_outside(PyObject *module, PyObject *arguments) {
  const char *model = NULL;
  const char *location = NULL;
  if (!PyArg_ParseTuple(arguments, "yy", &model, &location)) return NULL;
  char path[PATH_MAX];
  return PyBool_FromLong(kiln_find_external_data(model, location, path) == KILN_EXTERNAL_OUTSIDE);
}

static PyMethodDef functions[] = {
    {"create", create, METH_VARARGS},
    {"clone", clone_session, METH_O},
    {"describe_maps", describe_maps, METH_O},
    {"describe_metadata", describe_metadata, METH_O},
    {"describe_sequences", describe_sequences, METH_O},
    {"describe_signatures", describe_signatures, METH_O},
    {"run", (PyCFunction)(void (*)(void))run_session, METH_FASTCALL},
    {"report", report, METH_VARARGS},
    {"describe_variables", describe_variables, METH_O},
    {"read_variables", read_variables, METH_O},
    {"assign", assign, METH_VARARGS},
    {"reset", reset, METH_O},
    {"truncate", truncate_states, METH_VARARGS},
    {"run_number", run_number, METH_O},
    {"set_run_number", set_run_number, METH_VARARGS},
    {"save_variables", save_variables, METH_VARARGS},
    {"load_variables", load_variables, METH_VARARGS},
    {"lies_outside", lies_outside, METH_VARARGS},
    {"create_graph", create_graph, METH_NOARGS},
    {"add_input", add_input, METH_VARARGS},
    {"add_constant", add_constant, METH_VARARGS},
    {"add_node", add_node, METH_VARARGS},
    {"add_output", add_output, METH_VARARGS},
    {"create_from_graph", create_from_graph, METH_VARARGS},
    {"run_tensors", run_tensors, METH_VARARGS},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kiln._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
  if (!import_numpy() || !import_logging() || !intern_tensor_names()) return NULL;
  error_type = PyErr_NewExceptionWithDoc("kiln.Error",
                                         "Any failure of a model, an input or a flag.", NULL, NULL);
  if (error_type == NULL) return NULL;
  cancelled_type = PyErr_NewExceptionWithDoc(
      "kiln.Cancelled", "A run was cancelled, or passed its timeout.", error_type, NULL);
  if (cancelled_type == NULL) return NULL;
  PyObject *module = PyModule_Create(&definition);
  if (module == NULL) return NULL;
  if (PyModule_AddObjectRef(module, "Error", error_type) != 0 ||
      PyModule_AddObjectRef(module, "Cancelled", cancelled_type) != 0 ||
      PyModule_AddStringConstant(module, "version", kiln_version()) != 0) {
    Py_CLEAR(module);
  }
  return module;
}
