/* The graph builder of kiln/builder.h. kiln/_native.pyi shows the tuples that describe a graph. */
#include "hosts/python/native.h"

#include <string.h>

#include "kiln/builder.h"

static const char GRAPH_CAPSULE[] = "kiln.graph";

/* Reads a tuple's item into its place in a C array. The list `keeper` owns what it allocates. */
typedef bool item_reader(PyObject *keeper, PyObject *item, void *out_item);

static void *allocate(PyObject *keeper, size_t bytes) {
  PyObject *block = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)bytes + 1);
  bool is_kept = block != NULL && PyList_Append(keeper, block) == 0;
  Py_XDECREF(block);
  return is_kept ? memset(PyByteArray_AsString(block), 0, bytes) : NULL;
}

static void *read_items(PyObject *keeper, PyObject *tuple, item_reader *read, size_t item_bytes,
                        size_t *out_count) {
  Py_ssize_t count = PyErr_Occurred() == NULL ? PyTuple_Size(tuple) : -1;
  char *items = count < 0 ? NULL : allocate(keeper, count * item_bytes);
  for (Py_ssize_t i = 0; items != NULL && i < count; i++) {
    if (!read(keeper, PyTuple_GetItem(tuple, i), items + i * item_bytes)) return NULL;
  }
  *out_count = count;
  return items;
}

/* Does nothing once an exception is set, so a caller checks only after its last call. */
#define READ_ITEMS(keeper, tuple, read, out_items, out_count) \
  ((out_items) =                                              \
       (__typeof__(out_items))read_items(keeper, tuple, read, sizeof *(out_items), &(out_count)))

static bool read_integer(PyObject *keeper, PyObject *item, void *out_item) {
  return PyArg_Parse(item, "L", out_item);
}

static bool read_real(PyObject *keeper, PyObject *item, void *out_item) {
  return PyArg_Parse(item, "f", out_item);
}

static bool read_text(PyObject *keeper, PyObject *item, void *out_item) {
  return PyArg_Parse(item, "s", out_item);
}

static bool read_attribute(PyObject *keeper, PyObject *item, void *out_item) {
  kiln_graph_attribute *attribute = out_item;
  PyObject *values = NULL;
  if (!PyArg_ParseTuple(item, "sO!", &attribute->name, &PyTuple_Type, &values)) return false;
  PyObject *first = PyTuple_Size(values) > 0 ? PyTuple_GetItem(values, 0) : Py_None;
  if (PyUnicode_Check(first)) {
    READ_ITEMS(keeper, values, read_text, attribute->texts, attribute->count);
  } else if (PyFloat_Check(first)) {
    READ_ITEMS(keeper, values, read_real, attribute->reals, attribute->count);
  } else {
    READ_ITEMS(keeper, values, read_integer, attribute->integers, attribute->count);
  }
  return PyErr_Occurred() == NULL;
}

static item_reader read_node;

static bool read_region(PyObject *keeper, PyObject *item, void *out_item) {
  kiln_graph_region *region = *(kiln_graph_region **)out_item = allocate(keeper, sizeof *region);
  PyObject *inputs = NULL;
  PyObject *nodes = NULL;
  PyObject *outputs = NULL;
  if (region == NULL || !PyArg_ParseTuple(item, "OOO", &inputs, &nodes, &outputs)) return false;
  region->struct_size = sizeof *region;
  READ_ITEMS(keeper, inputs, read_text, region->inputs, region->input_count);
  READ_ITEMS(keeper, nodes, read_node, region->nodes, region->node_count);
  READ_ITEMS(keeper, outputs, read_text, region->outputs, region->output_count);
  return PyErr_Occurred() == NULL;
}

static bool read_node(PyObject *keeper, PyObject *item, void *out_item) {
  kiln_graph_node *node = *(kiln_graph_node **)out_item = allocate(keeper, sizeof *node);
  PyObject *inputs = NULL;
  PyObject *outputs = NULL;
  PyObject *attributes = NULL;
  PyObject *regions = NULL;
  if (node == NULL || !PyArg_ParseTuple(item, "ssLOOOO", &node->op, &node->name, &node->onnx_opset,
                                        &inputs, &outputs, &attributes, &regions)) {
    return false;
  }
  node->struct_size = sizeof *node;
  READ_ITEMS(keeper, inputs, read_text, node->inputs, node->input_count);
  READ_ITEMS(keeper, outputs, read_text, node->outputs, node->output_count);
  READ_ITEMS(keeper, attributes, read_attribute, node->attributes, node->attribute_count);
  READ_ITEMS(keeper, regions, read_region, node->regions, node->region_count);
  return PyErr_Occurred() == NULL;
}

static bool read_input(PyObject *keeper, PyObject *item, void *out_item) {
  kiln_port *port = out_item;
  PyObject *shape = NULL;
  PyObject *names = NULL;
  if (!PyArg_ParseTuple(item, "siOO", &port->name, &port->dtype, &shape, &names)) return false;
  size_t rank = 0;
  size_t name_count = 0;
  READ_ITEMS(keeper, shape, read_integer, port->shape, rank);
  READ_ITEMS(keeper, names, read_text, port->dimension_names, name_count);
  if (name_count != rank) port->dimension_names = NULL;
  port->rank = (int32_t)rank;
  return PyErr_Occurred() == NULL;
}

static int parse_graph(PyObject *capsule, void *out_graph) {
  kiln_graph *graph = *(kiln_graph **)out_graph = PyCapsule_GetPointer(capsule, GRAPH_CAPSULE);
  return graph != NULL;
}

static void destroy_graph(PyObject *capsule) {
  kiln_graph_destroy(PyCapsule_GetPointer(capsule, GRAPH_CAPSULE));
}

PyObject *create_graph(PyObject *module, PyObject *unused) {
  kiln_graph *graph = NULL;
  kiln_status *status = kiln_graph_create(&graph);
  if (status != NULL) return none_or_raise(status);
  PyObject *capsule = PyCapsule_New(graph, GRAPH_CAPSULE, destroy_graph);
  if (capsule == NULL) kiln_graph_destroy(graph);
  return capsule;
}

PyObject *add_input(PyObject *module, PyObject *arguments) {
  kiln_graph *graph = NULL;
  PyObject *description = NULL;
  if (!PyArg_ParseTuple(arguments, "O&O", parse_graph, &graph, &description)) return NULL;
  PyObject *keeper = PyList_New(0);
  kiln_port input = {0};
  bool is_read = keeper != NULL && read_input(keeper, description, &input);
  PyObject *result = is_read ? none_or_raise(kiln_graph_add_input(graph, &input)) : NULL;
  Py_XDECREF(keeper);
  return result;
}

PyObject *add_constant(PyObject *module, PyObject *arguments) {
  kiln_graph *graph = NULL;
  const char *name = NULL;
  PyObject *tensor = NULL;
  PyObject *dtypes = NULL;
  if (!PyArg_ParseTuple(arguments, "O&sOO", parse_graph, &graph, &name, &tensor, &dtypes)) {
    return NULL;
  }
  borrowed_tensor borrowed;
  kiln_array constant;
  bool is_read = borrow_tensor(tensor, dtypes, &borrowed, &constant);
  constant.name = name;
  PyObject *result = is_read ? none_or_raise(kiln_graph_add_constant(graph, &constant)) : NULL;
  Py_XDECREF(borrowed.owner);
  return result;
}

PyObject *add_node(PyObject *module, PyObject *arguments) {
  kiln_graph *graph = NULL;
  PyObject *description = NULL;
  if (!PyArg_ParseTuple(arguments, "O&O", parse_graph, &graph, &description)) return NULL;
  PyObject *keeper = PyList_New(0);
  kiln_graph_node *node = NULL;
  bool is_read = keeper != NULL && read_node(keeper, description, (void *)&node);
  PyObject *result = is_read ? none_or_raise(kiln_graph_add_node(graph, node)) : NULL;
  Py_XDECREF(keeper);
  return result;
}

PyObject *add_output(PyObject *module, PyObject *arguments) {
  kiln_graph *graph = NULL;
  const char *name = NULL;
  if (!PyArg_ParseTuple(arguments, "O&s", parse_graph, &graph, &name)) return NULL;
  kiln_port port;
  kiln_status *status = kiln_graph_add_output(graph, name);
  if (status == NULL) status = kiln_graph_describe(graph, name, &port);
  return status == NULL ? describe_port(&port) : none_or_raise(status);
}

PyObject *create_from_graph(PyObject *module, PyObject *arguments) {
  kiln_graph *graph = NULL;
  Py_ssize_t threads = 0;
  const char *flags = NULL;
  if (!PyArg_ParseTuple(arguments, "O&ns", parse_graph, &graph, &threads, &flags)) return NULL;
  kiln_session_options options = {sizeof options, threads, flags, .log = keep_message};
  kiln_session *session = NULL;
  kiln_status *status = NULL;
  WITHOUT_GIL(status = kiln_session_create_from_graph(graph, &options, &session));
  pass_on_messages();
  return status == NULL ? wrap_session(session) : none_or_raise(status);
}
