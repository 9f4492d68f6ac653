/* Which of a surveyed model's nodes Kiln takes from a host, and in what groups. */
#ifndef KILN_RUNTIME_API_PARTITION_GROUPS_H
#define KILN_RUNTIME_API_PARTITION_GROUPS_H

#include "base/flags/flags.h"
#include "import/onnx/survey.h"

typedef struct kiln_found_group {
  kiln_group group;
  kiln_name_list outputs; /* What other nodes, or the model's outputs, need of it. */
} kiln_found_group;

typedef KILN_LIST(kiln_found_group) kiln_found_group_list;

/* The largest comes first. Each node that is in none gets a refusal. Raises. */
kiln_found_group_list kiln_find_groups(kiln_arena *arena, onnx_survey *survey,
                                       const kiln_flags *flags);

#endif
