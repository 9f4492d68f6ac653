/* Kiln's own threads: one team for the whole process, which any thread may lead. */
#ifndef KILN_BASE_THREADS_WORKERS_H
#define KILN_BASE_THREADS_WORKERS_H

#include "base/threads/team.h"

/* Claims the team, and grows it to `size` if the system allows. NULL if it is busy. */
kiln_team *kiln_workers_claim(int size);

#endif
