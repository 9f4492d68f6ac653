/* Small ONNX models of f32 tensors, from lines of words that end with semicolons:

     input x batch 3      Also `output`, and `value` for an inner one. `?` leaves the rank open.
     external w 3 3       An initializer whose data is the file "w".
     Add x w > y          A node. An op such as `my.Op` is of the domain "my". */
#ifndef KILN_TESTS_SUPPORT_ONNX_H
#define KILN_TESTS_SUPPORT_ONNX_H

#include "kiln/partition.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The caller frees its bytes. */
kiln_file make_onnx_model(const char *lines);

#ifdef __cplusplus
}
#endif

#endif
