/* The ops that check a run's values. */
#include <math.h>

#include "import/decompose/elementwise.h"
#include "import/tensorflow/call.h"

/* The message is made of the constant strings among what the op would print. */
static kiln_value *import_assert(tf_call *call) {
  kiln_text message = {call->importer->arena};
  kiln_text_print(&message, "an assertion failed:");
  for (int i = 1; i < call->node->inputs.count; i++) {
    const Kiln__TfValue *value = tf_attribute(tf_source(call->node->inputs.items[i]).node, "value");
    if (value == NULL || value->tensor == NULL || value->tensor->n_strings != 1) continue;
    kiln_text_print(&message, " %s", tf_listed_text(message.arena, value->tensor, 0));
  }
  kiln_assert(call->builder, tf_input(call, 0), message.bytes);
  return NULL;
}

static kiln_value *import_check_numerics(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  kiln_value *is_finite = kiln_with_number(builder, KILN_OP_LESS, kiln_abs(builder, x), INFINITY);
  const char *subject = tf_text(call, "message", "");
  kiln_assert(builder, is_finite,
              kiln_format(call->importer->arena, "%s: a tensor holds NaN or infinity", subject));
  return x;
}

const tf_op tf_assertion_ops[] = {
    {"Assert", import_assert},
    {"CheckNumerics", import_check_numerics},
    {"CheckNumericsV2", import_check_numerics},
    {0},
};
