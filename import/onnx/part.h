/* Imports some of a surveyed model's nodes as a model of their own. */
#ifndef KILN_IMPORT_ONNX_PART_H
#define KILN_IMPORT_ONNX_PART_H

#include "import/onnx/survey.h"

/* Its inputs are the values that enter `part`, with all that the survey knows of them. Raises. */
void onnx_import_part(kiln_module *module, const onnx_survey *survey, const kiln_group *part,
                      kiln_name_list outputs);

#endif
