/* Writes types, tensors and attributes. ONNX Runtime numbers element types as ONNX does. */
#include <string.h>

#include "hosts/onnxruntime/fields.h"
#include "hosts/onnxruntime/writer.h"

const char *name_of(writer *state, const OrtValueInfo *value) {
  const char *name = "";
  if (value != NULL) succeeds(state, state->api->GetValueInfoName(value, &name));
  return name;
}

bool is_constant(writer *state, const OrtValueInfo *value) {
  bool answer = false;
  succeeds(state, state->api->ValueInfo_IsConstantInitializer(value, &answer));
  return answer;
}

/* Types */

typedef struct tensor_type {
  ONNXTensorElementDataType element;
  size_t rank;
  int64_t *extents; /* Negative for a size that varies. */
} tensor_type;

static tensor_type read_type(writer *state, const OrtTensorTypeAndShapeInfo *info) {
  const OrtApi *api = state->api;
  tensor_type type = {0};
  succeeds(state, api->GetTensorElementType(info, &type.element));
  succeeds(state, api->GetDimensionsCount(info, &type.rank));
  type.extents = allocate(state, type.rank, sizeof *type.extents);
  bool is_read =
      type.extents != NULL && succeeds(state, api->GetDimensions(info, type.extents, type.rank));
  return is_read ? type : (tensor_type){0};
}

/* Dimensions lose their names. Kiln would insist that those of one name are equal, but ONNX Runtime
   does not, and some models rely on that. */
static void write_shape(wire *out, const tensor_type *type) {
  size_t shape = wire_begin(out, TENSOR_TYPE_SHAPE);
  for (size_t axis = 0; axis < type->rank; axis++) {
    size_t dimension = wire_begin(out, SHAPE_DIMENSION);
    if (type->extents[axis] >= 0) wire_integer(out, DIMENSION_EXTENT, type->extents[axis]);
    wire_end(out, dimension);
  }
  wire_end(out, shape);
}

/* Anything but a dense tensor gets a type with nothing in it. */
static void write_type(writer *state, const OrtTypeInfo *type_info) {
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  const OrtTensorTypeAndShapeInfo *info = NULL;
  succeeds(state, state->api->GetOnnxTypeFromTypeInfo(type_info, &kind));
  succeeds(state, state->api->CastTypeInfoToTensorInfo(type_info, &info));
  wire *out = &state->out;
  size_t start = wire_begin(out, VALUE_TYPE);
  if (kind == ONNX_TYPE_TENSOR && info != NULL) {
    tensor_type type = read_type(state, info);
    size_t tensor = wire_begin(out, TYPE_TENSOR);
    wire_integer(out, TENSOR_TYPE_ELEMENT, type.element);
    if (state->api->TensorTypeAndShape_HasShape(info)) write_shape(out, &type);
    wire_end(out, tensor);
  }
  wire_end(out, start);
}

void write_declaration(writer *state, int field, const OrtValueInfo *value) {
  if (value == NULL) return;
  const OrtTypeInfo *type_info = NULL;
  /* This fails for a value of no known type, which is then declared by name alone. */
  state->api->ReleaseStatus(state->api->GetValueInfoTypeInfo(value, &type_info));
  size_t start = wire_begin(&state->out, field);
  wire_text(&state->out, VALUE_NAME, name_of(state, value));
  if (type_info != NULL) write_type(state, type_info);
  wire_end(&state->out, start);
}

/* Tensors */

/* Writes its type and shape, and gives its data. Kiln refuses strings by their type alone. */
static kiln_file begin_tensor(writer *state, const OrtValue *tensor) {
  const OrtApi *api = state->api;
  kiln_file data = {0};
  OrtTensorTypeAndShapeInfo *info;
  if (tensor == NULL || !succeeds(state, api->GetTensorTypeAndShape(tensor, &info))) return data;
  tensor_type type = read_type(state, info);
  api->ReleaseTensorTypeAndShapeInfo(info);
  wire_integer(&state->out, TENSOR_ELEMENT, type.element);
  for (size_t axis = 0; axis < type.rank; axis++) {
    wire_integer(&state->out, TENSOR_EXTENT, type.extents[axis]);
  }
  if (type.element == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return data;
  bool is_read = succeeds(state, api->GetTensorData(tensor, &data.bytes)) &&
                 succeeds(state, api->GetTensorSizeInBytes(tensor, &data.byte_count));
  return is_read ? data : (kiln_file){0};
}

void write_initializer(writer *state, int field, const OrtValueInfo *value) {
  const OrtValue *tensor = NULL;
  succeeds(state, state->api->ValueInfo_GetInitializerValue(value, &tensor));
  wire *out = &state->out;
  size_t start = wire_begin(out, field);
  wire_text(out, TENSOR_NAME, name_of(state, value));
  kiln_file data = begin_tensor(state, tensor);
  const char *location = add_file(state, data.bytes, data.byte_count);
  wire_integer(out, TENSOR_IS_EXTERNAL, true);
  size_t entry = wire_begin(out, TENSOR_EXTERNAL);
  wire_text(out, ENTRY_KEY, "location");
  if (location != NULL) wire_text(out, ENTRY_VALUE, location);
  wire_end(out, entry);
  wire_end(out, start);
}

/* Attributes */

static void write_tensor_attribute(writer *state, const OrtOpAttr *attribute) {
  OrtValue *tensor = NULL;
  succeeds(state, state->api->OpAttr_GetTensorAttributeAsOrtValue(attribute, &tensor));
  size_t start = wire_begin(&state->out, ATTRIBUTE_TENSOR);
  kiln_file data = begin_tensor(state, tensor);
  wire_bytes(&state->out, TENSOR_RAW, data.bytes, data.byte_count);
  wire_end(&state->out, start);
  state->api->ReleaseValue(tensor);
}

typedef struct attribute_form {
  int field;
  size_t item_bytes; /* 0 for texts, which end with a NUL if there may be several. */
} attribute_form;

static const attribute_form FORMS[] = {
    [ORT_OP_ATTR_INT] = {ATTRIBUTE_INTEGER, sizeof(int64_t)},
    [ORT_OP_ATTR_INTS] = {ATTRIBUTE_INTEGERS, sizeof(int64_t)},
    [ORT_OP_ATTR_FLOAT] = {ATTRIBUTE_REAL, sizeof(float)},
    [ORT_OP_ATTR_FLOATS] = {ATTRIBUTE_REALS, sizeof(float)},
    [ORT_OP_ATTR_STRING] = {ATTRIBUTE_TEXT},
    [ORT_OP_ATTR_STRINGS] = {ATTRIBUTE_TEXTS},
};

/* Returns its size. */
static size_t write_item(wire *out, attribute_form form, const void *item) {
  if (form.item_bytes == 0) {
    wire_text(out, form.field, item);
    return strlen(item) + 1;
  }
  if (form.item_bytes == sizeof(float)) {
    wire_real(out, form.field, *(const float *)item);
  } else {
    wire_integer(out, form.field, *(const int64_t *)item);
  }
  return form.item_bytes;
}

static void write_items(writer *state, const OrtOpAttr *attribute, OrtOpAttrType kind) {
  const OrtApi *api = state->api;
  size_t bytes = 0;
  /* With no room, the call fails and tells how much it needs. */
  api->ReleaseStatus(api->ReadOpAttr(attribute, kind, NULL, 0, &bytes));
  char *items = allocate(state, bytes + 1, 1);
  if (items == NULL) return;
  if (bytes > 0 && !succeeds(state, api->ReadOpAttr(attribute, kind, items, bytes, &bytes))) return;
  if (kind == ORT_OP_ATTR_STRING) bytes = 1; /* It is one item, even if it is empty. */
  for (size_t offset = 0; offset < bytes;) {
    offset += write_item(&state->out, FORMS[kind], items + offset);
  }
}

bool write_attribute(writer *state, int field, const OrtOpAttr *attribute) {
  OrtOpAttrType kind = ORT_OP_ATTR_UNDEFINED;
  state->api->ReleaseStatus(state->api->OpAttr_GetType(attribute, &kind));
  if (kind == ORT_OP_ATTR_GRAPH) return true;
  if (kind == ORT_OP_ATTR_UNDEFINED || kind > ORT_OP_ATTR_TENSOR) return false;
  const char *name = "";
  succeeds(state, state->api->OpAttr_GetName(attribute, &name));
  size_t start = wire_begin(&state->out, field);
  wire_text(&state->out, ATTRIBUTE_NAME, name);
  if (kind == ORT_OP_ATTR_TENSOR) {
    write_tensor_attribute(state, attribute);
  } else {
    write_items(state, attribute, kind);
  }
  wire_end(&state->out, start);
  return true;
}
