/* Ways to move bytes. */
#ifndef SM_COPY_H
#define SM_COPY_H

#include "mpicoll.h"

/* Single copy, from and to another process's address. They give -1 and set errno. */
int read_process(int pid, uint64_t remote, void *local, size_t nbytes);
int write_process(int pid, uint64_t remote, const void *local, size_t nbytes);

/* memcpy for a result too large for the caches: does not fetch the lines that it overwrites. */
void copy_past_cache(char *to, const char *from, size_t nbytes);

#endif
