/* The records of ops/: sizes, types, tensors, origins and attributes. */
#include "ops/operation.h"
#include "ops/reliance.h"
#include "ops/requirement.h"
#include "runtime/format/records.h"

/* Sizes and types */

static void transfer_atom(kiln_codec *codec, void *record) {
  kiln_atom *atom = record;
  KILN_TRANSFER(codec, atom->kind);
  KILN_TRANSFER(codec, atom->id);
  KILN_TRANSFER(codec, atom->symbol);
  kiln_transfer_string(codec, &atom->name);
  KILN_TRANSFER(codec, atom->hint);
  kiln_transfer_size(codec, &atom->left);
  kiln_transfer_size(codec, &atom->right);
  KILN_TRANSFER(codec, atom->bounds);
}

static void transfer_term(kiln_codec *codec, void *record) {
  kiln_term *term = record;
  KILN_TRANSFER(codec, term->coefficient);
  KILN_TRANSFER(codec, term->degree);
  kiln_expect_intact(term->degree <= KILN_MAX_DEGREE);
  for (int i = 0; i < term->degree; i++) {
    kiln_transfer_shared(codec, &term->atoms[i], sizeof(kiln_atom), transfer_atom);
  }
}

static void transfer_size(kiln_codec *codec, void *record) {
  kiln_size *size = record;
  KILN_TRANSFER(codec, size->id);
  KILN_TRANSFER(codec, size->weight);
  KILN_TRANSFER(codec, size->bounds);
  KILN_TRANSFER(codec, size->term_count);
  KILN_TRANSFER_ARRAY(codec, size->terms, size->term_count, transfer_term);
}

void kiln_transfer_size(kiln_codec *codec, void *record) {
  kiln_transfer_shared(codec, record, sizeof(kiln_size), transfer_size);
}

static void transfer_shape(kiln_codec *codec, kiln_shape *shape) {
  kiln_transfer_bounded(codec, &shape->rank, KILN_MAX_RANK);
  for (int axis = 0; axis < shape->rank; axis++) {
    kiln_transfer_size(codec, &shape->sizes[axis]);
  }
}

static void transfer_type(kiln_codec *codec, void *record) {
  kiln_type *type = record;
  KILN_TRANSFER(codec, type->dtype);
  transfer_shape(codec, &type->shape);
}

void kiln_transfer_type(kiln_codec *codec, void *record) {
  kiln_transfer_shared(codec, record, sizeof(kiln_type), transfer_type);
}

/* Tensors */

/* Whatever its strides were, it is read back dense. It may have no data. */
static void transfer_tensor(kiln_codec *codec, void *record) {
  kiln_tensor stored = *(kiln_tensor *)record;
  size_t bytes = 0;
  if (stored.data != NULL) {
    kiln_raise_if_error(kiln_tensor_make_dense(record, &stored));
    kiln_buffer_release_with(codec->scratch, stored.buffer);
    bytes = kiln_tensor_bytes(&stored);
  }
  KILN_TRANSFER(codec, stored.dtype);
  kiln_transfer_bounded(codec, &stored.rank, KILN_MAX_RANK);
  kiln_transfer_bytes(codec, stored.extents, stored.rank * sizeof *stored.extents);
  kiln_transfer_weights(codec, &stored.data, &bytes);
  if (!codec->is_reading) return;

  kiln_tensor *tensor = record;
  kiln_expect_intact(stored.dtype > KILN_NO_DTYPE && (unsigned)stored.dtype < KILN_DTYPE_LIMIT);
  kiln_raise_if_error(kiln_tensor_describe(stored.dtype, stored.rank, stored.extents, tensor));
  kiln_expect_intact(stored.data == NULL || bytes == kiln_tensor_bytes(tensor));
  tensor->data = stored.data;
  tensor->buffer = codec->weights->file;
}

void kiln_transfer_tensor(kiln_codec *codec, void *record) {
  kiln_transfer_shared(codec, record, sizeof(kiln_tensor), transfer_tensor);
}

void kiln_transfer_relied_input(kiln_codec *codec, void *record) {
  kiln_relied_input *input = record;
  KILN_TRANSFER(codec, input->reliance);
  transfer_tensor(codec, &input->tensor);
}

/* Origins and requirements */

static void transfer_origin(kiln_codec *codec, void *record) {
  kiln_origin *origin = record;
  kiln_transfer_string(codec, &origin->op);
  kiln_transfer_string(codec, &origin->name);
}

static void transfer_shared_origin(kiln_codec *codec, void *record) {
  kiln_transfer_shared(codec, record, sizeof(kiln_origin), transfer_origin);
}

void kiln_transfer_origins(kiln_codec *codec, void *record) {
  kiln_origins *origins = record;
  KILN_TRANSFER_LIST(codec, *origins, transfer_shared_origin);
}

void kiln_transfer_requirement(kiln_codec *codec, void *record) {
  kiln_requirement *requirement = record;
  KILN_TRANSFER(codec, requirement->relation);
  kiln_transfer_size(codec, &requirement->left);
  kiln_transfer_size(codec, &requirement->right);
  kiln_transfer_string(codec, &requirement->subject);
  kiln_transfer_origins(codec, &requirement->origins);
}

/* Attributes */

static void transfer_integers(kiln_codec *codec, kiln_integers *integers) {
  kiln_transfer_bounded(codec, &integers->count, KILN_MAX_RANK);
  kiln_transfer_bytes(codec, integers->items, integers->count * sizeof *integers->items);
}

static void transfer_attribute(kiln_codec *codec, kiln_attribute_kind kind, void *field) {
  switch (kind) {
    case KILN_ATTRIBUTE_STRING:
      kiln_transfer_string(codec, field);
      break;
    case KILN_ATTRIBUTE_DTYPE:
    case KILN_ATTRIBUTE_OP:
      kiln_transfer_int(codec, field);
      break;
    case KILN_ATTRIBUTE_INTEGER:
      kiln_transfer_int64(codec, field);
      break;
    case KILN_ATTRIBUTE_INTEGERS:
      transfer_integers(codec, field);
      break;
    case KILN_ATTRIBUTE_SHAPE:
      transfer_shape(codec, field);
      break;
    case KILN_ATTRIBUTE_SIZE_LIST:
      KILN_TRANSFER_LIST(codec, *(kiln_size_list *)field, kiln_transfer_size);
      break;
    case KILN_ATTRIBUTE_TENSOR:
      kiln_transfer_tensor(codec, field);
      break;
  }
}

static void transfer_attributes(kiln_codec *codec, void *record) {
  if (((const kiln_attributes *)record)->host_function != NULL) {
    kiln_raise(KILN_UNSUPPORTED,
               "a compiled file cannot hold a custom op, which is the host's code");
  }
  for (const kiln_attribute_info *info = kiln_attribute_table; info->name != NULL; info++) {
    transfer_attribute(codec, info->kind, (char *)record + info->offset);
  }
}

void kiln_transfer_operation(kiln_codec *codec, void *record) {
  kiln_operation *operation = record;
  KILN_TRANSFER(codec, operation->op);
  kiln_transfer_shared(codec, &operation->attributes, sizeof(kiln_attributes), transfer_attributes);
  KILN_TRANSFER(codec, operation->operand_count);
  KILN_TRANSFER(codec, operation->result_count);
}
