/* Ways to move bytes. */
#ifndef SM_COPY_H
#define SM_COPY_H

#include "mpicoll.h"

extern long T[16];
/* Single copy, from and to another process's address. They give -1 and set errno. */
int read_process(int pid, uint64_t remote, void *local, size_t nbytes);
int write_process(int pid, uint64_t remote, const void *local, size_t nbytes);

/* Whether the processor's string copy, which memcpy and the kernel use, crawls between these addresses. On AMD's
 * it is 20 times slower to just past the same place in a page, which is where malloc puts neighbours. */
static inline bool string_copy_stalls(uint64_t to, uint64_t from)
{
#ifdef __x86_64__
    return (to - from - 1) % 4096 < 31 && __builtin_cpu_is("amd");
#else
    return false;
#endif
}

void copy_lines(char *to, const char *from, size_t nbytes); /* at least 64 bytes */

/* memcpy that never stalls so. */
static inline void copy_bytes(void *to, const void *from, size_t nbytes)
{
    if (nbytes >= 1024 && (T[9] || string_copy_stalls((uintptr_t)to, (uintptr_t)from)))
        copy_lines(to, from, nbytes);
    else
        memcpy(to, from, nbytes);
}

/* memcpy for a result too large for the caches: does not fetch the lines that it overwrites. */
void copy_past_cache(char *to, const char *from, size_t nbytes);

#endif
