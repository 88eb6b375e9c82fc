/* Ways to move bytes. */
#ifndef SM_COPY_H
#define SM_COPY_H

#include "mpicoll.h"

/* Single copy, from and to another process's address. They give -1 and set errno. */
int read_process(int pid, uint64_t remote, void *local, size_t nbytes);
int write_process(int pid, uint64_t remote, const void *local, size_t nbytes);

static inline bool is_amd(void)
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

/* Whether the processor's string copy, which memcpy and the kernel use, crawls between these addresses. On AMD's
 * it is 20 times slower to just past the same place in a page, which is where malloc puts neighbours. */
static inline bool string_copy_stalls(uint64_t to, uint64_t from)
{
    return (to - from - 1) % 4096 < 31 && is_amd();
}

static inline void prefetch_to_write(const void *line)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*(const char *)line)); /* compilers emit it only for named processors */
#else
    __builtin_prefetch(line, 1);
#endif
}

void copy_lines(char *to, const char *from, size_t nbytes); /* at least 64 bytes */

/* memcpy that never stalls so. The loop is also the faster for what outgrows a core's own cache. */
static inline void copy_bytes(void *to, const void *from, size_t nbytes)
{
    if (nbytes >= 1024 && is_amd() && (nbytes >= 512 << 10 || string_copy_stalls((uintptr_t)to, (uintptr_t)from)))
        copy_lines(to, from, nbytes);
    else
        memcpy(to, from, nbytes);
}

/* memcpy for a result too large for the caches: does not fetch the lines that it overwrites. */
void copy_past_cache(char *to, const char *from, size_t nbytes);

/* Where writer and reader share a cache, data passes fastest through that. Where they do not, taking each line
 * back from the reader costs more than going through memory. Only a trial tells which holds, in a virtual
 * machine above all, and it changes as processes move: so two in every few copies are timed, one each way. */
typedef struct {
    unsigned copies;
    int memory_wins; /* in a row, up to 2: once may be chance */
    double cached_cost;
} sm_trial;

void copy_for_reader(sm_trial *trial, char *to, const char *from, size_t nbytes);

#endif
