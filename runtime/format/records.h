/* The records of a compiled file. A field that is added to one of these structs must be added to
   its function too, and KILN_FORMAT_VERSION raised. */
#ifndef KILN_RUNTIME_FORMAT_RECORDS_H
#define KILN_RUNTIME_FORMAT_RECORDS_H

#include "runtime/format/codec.h"

/* op_records.c. These take the address of a pointer. */
kiln_transfer kiln_transfer_size;
kiln_transfer kiln_transfer_type;
kiln_transfer kiln_transfer_tensor;

/* These take the address of a struct. */
kiln_transfer kiln_transfer_origins;
kiln_transfer kiln_transfer_requirement;
kiln_transfer kiln_transfer_operation;
kiln_transfer kiln_transfer_relied_input;

/* program_records.c. These take the address of a pointer. */
kiln_transfer kiln_transfer_pipeline;
kiln_transfer kiln_transfer_program;

/* summary_records.c and model_records.c. These take a kiln_summary and a kiln_compiled_model. */
kiln_transfer kiln_transfer_summary;
kiln_transfer kiln_transfer_model;

#endif
