#include "copy.h"

#include <sys/uio.h>
#ifdef __SSE2__
#include <x86intrin.h>
#endif

/* The kernel moves at most 2 GiB a call. */
static int cross(__typeof__(process_vm_readv) *move, int pid, uint64_t remote, char *local, size_t nbytes)
{
    for (size_t at = 0; at < nbytes;) {
        struct iovec here = {local + at, nbytes - at}, there = {(void *)(uintptr_t)(remote + at), nbytes - at};
        ssize_t moved = move(pid, &here, 1, &there, 1, 0);
        if (moved <= 0)
            return -1;
        at += moved;
    }
    return 0;
}

int read_process(int pid, uint64_t remote, void *local, size_t nbytes)
{
    return cross(process_vm_readv, pid, remote, local, nbytes);
}

int write_process(int pid, uint64_t remote, const void *local, size_t nbytes)
{
    return cross(process_vm_writev, pid, remote, (char *)local, nbytes);
}

/* The processor's own prefetching stops at the end of a page. */
static inline void prefetch_next_page(const char *from, size_t at, size_t nbytes)
{
    if (at + 4096 < nbytes)
        __builtin_prefetch(from + at + 4096, 0, 1);
}

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
__attribute__((target_clones("avx2", "default")))
#endif
void copy_lines(char *to, const char *from, size_t nbytes)
{
    typedef char __attribute__((vector_size(32), aligned(1), may_alias)) half;
    memcpy(to, from, 64);
    for (size_t at = -(uintptr_t)to % 64; at + 64 <= nbytes; at += 64) {
        half low = *(const half *)(from + at), high = *(const half *)(from + at + 32);
        prefetch_next_page(from, at, nbytes);
        *(half *)(to + at) = low;
        *(half *)(to + at + 32) = high;
    }
    memcpy(to + nbytes - 64, from + nbytes - 64, 64);
}

void copy_past_cache(char *to, const char *from, size_t nbytes)
{
    size_t at = 0;
#ifdef __SSE2__
    at = Py_MIN(-(uintptr_t)to % 64, nbytes);
    memcpy(to, from, at);
    for (; at + 64 <= nbytes; at += 64) {
        __m128i line[4];
        memcpy(line, from + at, 64);
        prefetch_next_page(from, at, nbytes);
#pragma GCC unroll 4
        for (int part = 0; part < 4; part++)
            _mm_stream_si128((__m128i *)(to + at) + part, line[part]);
    }
    _mm_sfence();
#endif
    memcpy(to + at, from + at, nbytes - at);
}

#ifdef __SSE2__
static double cost_of(void (*copy)(char *, const char *, size_t), char *to, const char *from, size_t nbytes)
{
    uint64_t start = __rdtsc();
    copy(to, from, nbytes);
    _mm_mfence();
    _mm_lfence();
    return (double)(__rdtsc() - start) / nbytes;
}

void copy_for_reader(sm_trial *trial, char *to, const char *from, size_t nbytes)
{
    unsigned turn = trial->copies++ % 64;
    if (turn == 0) {
        trial->cached_cost = cost_of(copy_lines, to, from, nbytes);
    } else if (turn == 1) { /* memory is slower for the reader too, so it must win by a margin */
        bool wins = cost_of(copy_past_cache, to, from, nbytes) * 1.25 < trial->cached_cost;
        trial->memory_wins = wins ? Py_MIN(trial->memory_wins + 1, 2) : 0;
    } else if (trial->memory_wins == 2) {
        copy_past_cache(to, from, nbytes);
    } else {
        copy_bytes(to, from, nbytes);
    }
}
#else
void copy_for_reader(sm_trial *Py_UNUSED(trial), char *to, const char *from, size_t nbytes)
{
    memcpy(to, from, nbytes);
}
#endif
