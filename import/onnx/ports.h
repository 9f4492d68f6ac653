/* A model's inputs and outputs, as the tensors that a run takes and gives. A sequence is two of
   them: its items' elements under its own name, and then the table of their shapes. */
#ifndef KILN_IMPORT_ONNX_PORTS_H
#define KILN_IMPORT_ONNX_PORTS_H

#include "import/onnx/declarations.h"
#include "import/onnx/model.h"
#include "import/onnx/value.h"

typedef struct onnx_port {
  const char *name;
  kiln_type type;
  bool has_rank; /* If not, the sizes of `type` say nothing. */
  bool is_open;  /* The import cannot do without its shape. */
} onnx_port;

typedef KILN_LIST(onnx_port) onnx_port_list;

/* The ports of the inputs, or of these outputs, as they are declared. An input without a type
 * raises. */
onnx_port_list onnx_input_ports(onnx_declarations *declarations, const onnx_graph *graph);
onnx_port_list onnx_output_ports(onnx_declarations *declarations, const kiln_name_list *names);

/* The input `name`, from the tensors of its ports. It moves `tensors` past those. */
onnx_value onnx_receive(kiln_builder *builder, const onnx_declarations *declarations,
                        const char *name, kiln_value *const **tensors);

void onnx_return(kiln_builder *builder, const onnx_declarations *declarations, const char *name,
                 onnx_value value);

#endif
