/* LLVM aborts when an allocation fails, and oneDNN may crash. Neither takes an allocator, so their
   callers first make sure that there is far more room than they will need. */
#ifndef KILN_BASE_SYSTEM_HEADROOM_H
#define KILN_BASE_SYSTEM_HEADROOM_H

#include "base/status.h"

/* KILN_OUT_OF_MEMORY if the process could not map that much now. It touches no memory. */
kiln_status *kiln_check_headroom(void);

/* The same, for so many bytes more. */
kiln_status *kiln_check_headroom_beyond(size_t bytes);

#endif
