/* A forked child has only the thread that forked, so it could neither finish another thread's
   compilation nor take the locks that it holds, such as those of LLVM and of oneDNN's cache of
   primitives. A fork therefore waits while any hold is open. */
#ifndef KILN_BASE_SYSTEM_FORK_GUARD_H
#define KILN_BASE_SYSTEM_FORK_GUARD_H

/* Holds may nest, and one thread may end a hold that another began. */
void kiln_hold_forks(void);
void kiln_allow_forks(void);

#endif
