/* How a rank waits: at once for a peer that is running, politely for one that is not. */
#include "core.h"

#include <sched.h>
#include <time.h>

#define SPINS 128                /* polls before anything else is considered */
#define YIELD_AFTER 20000        /* ns; a peer with a core of its own has answered by then */
#define SLEEP_AFTER 4000000      /* ns, when ranks outnumber cores */
#define LONGEST_NAP 1000000      /* ns */
#define SIGNALS_EVERY 50000000   /* ns */

int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * (int64_t)1000000000 + time.tv_nsec;
}

void nap(int64_t nanoseconds) { nanosleep(&(struct timespec){0, nanoseconds}, NULL); }

static inline void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

void waiter_release(mpicoll_waiter *waiter)
{
    if (!waiter->thread)
        waiter->thread = PyEval_SaveThread();
}

void waiter_resume(mpicoll_waiter *waiter)
{
    if (waiter->thread)
        PyEval_RestoreThread(waiter->thread);
    waiter->thread = NULL;
}

/* Only for Ctrl-C. Other handlers run after the call, as with the library: they may make collectives, or raise. */
static int check_signals(mpicoll_waiter *waiter, int64_t time)
{
    if (!waiter->signals_checked)
        waiter->signals_checked = time;
    if (time - waiter->signals_checked < SIGNALS_EVERY)
        return 0;
    waiter->signals_checked = time;
    waiter_resume(waiter);
    int result = 0;
    if (PyOS_InterruptOccurred()) { /* which forgets it */
        PyErr_SetInterrupt();
        result = PyErr_CheckSignals();
    }
    waiter_release(waiter);
    return result;
}

int waiter_pause(mpicoll_waiter *waiter)
{
    uint64_t spins = mpi.crowded ? 0 : SPINS, polls = waiter->polls++;
    if (polls < spins) {
        relax();
        return 0;
    }
    waiter_release(waiter);
    int64_t time = now();
    if (polls == spins || runs_help())
        waiter->since = time;
    int64_t waited = time - waiter->since;
    if (polls % 16 == 15)
        library_drive();
    if (mpi.crowded && waited > SLEEP_AFTER && polls % 32 == 0)
        nap(MIN(waited / 64, LONGEST_NAP));
    else if (mpi.crowded || waited > YIELD_AFTER)
        sched_yield();
    return check_signals(waiter, time);
}
