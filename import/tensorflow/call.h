/* What a handler sees of its node. Whatever is missing or of the wrong kind raises. */
#ifndef KILN_IMPORT_TENSORFLOW_CALL_H
#define KILN_IMPORT_TENSORFLOW_CALL_H

#include "import/common/shapes.h"
#include "import/tensorflow/importer.h"

struct tf_call {
  tf_importer *importer;
  const tf_node *node;
  int variant;
  tf_site site;
  kiln_builder *builder;
  tf_values inputs;
  tf_values outputs;
};

tf_value tf_input_value(const tf_call *call, int position);
tf_value tf_input_of_kind(const tf_call *call, int position, tf_kind kind);

/* A tensor. A reference to a variable of TensorFlow 1 is read. */
kiln_value *tf_input(tf_call *call, int position);
kiln_value *tf_as_tensor(tf_call *call, tf_value value);

/* The inputs from `begin` up to `end`, of which there must be at least one. */
kiln_value **tf_inputs(tf_call *call, int begin, int end);

/* An input that must be known at import. If it comes from the model's inputs, the model is imported
   for each of their values. */
int64_t tf_constant_integer(tf_call *call, int position);
kiln_integers tf_constant_integers(tf_call *call, int position);

/* An integer input as sizes, which may be known only at run time and are at least `lowest`. */
kiln_shape tf_sizes(tf_call *call, int position, int64_t lowest);
const kiln_size *tf_size(tf_call *call, int position, int64_t lowest);

/* An input of shape [`rank`, 2], as its two columns. */
void tf_size_pairs(tf_call *call, int position, int rank, kiln_shape *out_before,
                   kiln_shape *out_after);

/* Files leave out the attributes that have their default, so most of these take that default. */
int64_t tf_integer(const tf_call *call, const char *name, int64_t fallback);
double tf_real(const tf_call *call, const char *name, double fallback);
bool tf_truth(const tf_call *call, const char *name, bool fallback);
const char *tf_text(const tf_call *call, const char *name, const char *fallback);
kiln_integers tf_integers(const tf_call *call, const char *name);

/* The place of a text among `choices`, which spaces divide. The first is the default. */
int tf_choice(const tf_call *call, const char *name, const char *choices);

/* With KILN_NO_DTYPE as the fallback the attribute must be there. */
kiln_dtype tf_type(const tf_call *call, const char *name, kiln_dtype fallback);
const Kiln__TfValue *tf_needed_attribute(const tf_node *node, const char *name);

/* The number of outputs that an attribute asks for. */
int tf_output_count(const tf_call *call, const char *name);

/* Adds the next output. */
void tf_give(tf_call *call, kiln_value *tensor);
void tf_give_value(tf_call *call, tf_value value);

/* A handler for ops whose one output is TF_OPAQUE. */
tf_handler tf_give_opaque;

#endif
