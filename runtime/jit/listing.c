#include "runtime/jit/listing.h"

#include "base/system/fork_guard.h"
#include "lower/ir/loop_parse.h"
#include "runtime/jit/perf_map.h"

kiln_kernel_listing kiln_list_kernel(kiln_arena *arena, const char *loop_ir) {
  const kiln_loop_kernel *kernel = kiln_loop_parse(arena, loop_ir);
  kiln_buffer *assembly = NULL;
  kiln_hold_forks();
  kiln_status *status =
      kiln_codegen_compile(kiln_target_of_host(), kernel, KILN_ASSEMBLY, &assembly);
  kiln_allow_forks();
  kiln_raise_if_error(status);
  kiln_buffer_release_with(arena, assembly);
  return (kiln_kernel_listing){kiln_format(arena, "%s", kiln_perf_name_of(kernel).text),
                               kiln_format(arena, "%.*s", (int)assembly->bytes, assembly->data)};
}
