/* The progress threads, which advance runs while the program does something else. Runs with an operator in
 * Python have the second to themselves, so that waiting for the GIL holds up no others. */
#include "core.h"

#include <pthread.h>
#include <signal.h>

/* In nanoseconds. */
#define BURST 50000      /* of polling between naps while runs are pending */
#define SHORT_NAP 100000
#define LONG_NAP 1000000 /* also how long a new run may lie before a thread that is not relied on sees it */
#define STALE 20000000   /* without news, after which the thread naps long, or parks if there are no runs */

typedef struct {
    pthread_t id;
    pthread_cond_t wake;
    bool started, parked;
} Thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Thread threads[2] = {{.wake = PTHREAD_COND_INITIALIZER}, {.wake = PTHREAD_COND_INITIALIZER}};
static atomic_uint rousings;
static bool stopping;

static bool rest(Thread *thread, int64_t quiet)
{
    pthread_mutex_lock(&lock);
    if (!stopping && !runs.pending && quiet > STALE) {
        thread->parked = true;
        pthread_cond_wait(&thread->wake, &lock);
        thread->parked = false;
    } else if (!stopping) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += runs.pending && !runs.attending && quiet < STALE ? SHORT_NAP : LONG_NAP;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&thread->wake, &lock, &until);
    }
    bool go_on = !stopping;
    pthread_mutex_unlock(&lock);
    return go_on;
}

static void *thread_main(void *thread)
{
    int64_t last_news = now();
    unsigned seen = 0;
    do {
        /* A program that waits through our own Wait does the work itself, and wants the core. */
        for (int64_t until = now() + BURST; runs.pending && !runs.attending && now() < until;) {
            ompio_keep_out();
            Advance result = runs_sweep(thread == &threads[0] ? WITHOUT_GIL : WITH_GIL);
            if (result != STUCK)
                until = (last_news = now()) + BURST;
            if (result == FINISHED)
                runs.rely_on_threads = true;
        }
        if (seen != rousings) {
            seen = rousings;
            last_news = now();
        }
    } while (rest(thread, now() - last_news));
    return NULL;
}

void threads_rouse(bool needs_gil)
{
    Thread *thread = &threads[needs_gil];
    pthread_mutex_lock(&lock);
    if (!thread->started && !stopping) {
        sigset_t all, old;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &old); /* signals are for the program's threads */
        thread->started = !pthread_create(&thread->id, NULL, thread_main, thread);
        pthread_sigmask(SIG_SETMASK, &old, NULL);
    }
    rousings++;
    bool wake = thread->parked || runs.rely_on_threads; /* else it looks soon enough, and waking costs */
    pthread_mutex_unlock(&lock);
    if (wake)
        pthread_cond_signal(&thread->wake);
}

PyObject *threads_stop(PyObject *module, PyObject *unused)
{
    Py_BEGIN_ALLOW_THREADS
    pthread_mutex_lock(&lock);
    stopping = true;
    pthread_mutex_unlock(&lock);
    for (Thread *thread = threads; thread < threads + 2; thread++)
        if (thread->started) {
            pthread_cond_signal(&thread->wake);
            pthread_join(thread->id, NULL);
            thread->started = false;
        }
    ompio_restore();
    library_unbind();
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

void threads_forget(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    threads[0].started = threads[1].started = false;
    stopping = true;
}
