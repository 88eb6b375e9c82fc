/* Runs a program, without the GIL. engine/executor.py does the same in Python, message for message. */
#include "core.h"

enum { SEND, RECV, WAIT, COPY, REDUCE, PIPELINE };
enum { INBOX = -1, FIRST_SCRATCH = 2, TO_INBOX = 1, FRACTION_BITS = 40 };

#define EVERYTHING ((Py_ssize_t)1 << 62)
#define SYNCHRONOUS_EVERY 128 /* messages to a peer: so far, and no further, a sender runs ahead */

struct Transfer {
    Handle one, *requests; /* several when the message is past the limit */
    Py_ssize_t posted, finished;
    char *holding;         /* the inbox, or a scattered message in one piece */
    Py_ssize_t length, taken;
    const Step *scatter;   /* the receive whose spans are filled from `holding` */
};

typedef struct {
    char *address;
    Py_ssize_t length;
} Bytes;

/* Other ranks are waiting for us, and nobody can be told: only ending the job leaves nothing hanging. */
static void *must_take(size_t nbytes)
{
    void *memory = take_scratch(nbytes);
    if (!memory) {
        fprintf(stderr, "mpicoll: out of memory for %zu bytes in the middle of a collective\n", nbytes);
        abort();
    }
    return memory;
}

/* Where things are. */

static const mpicoll_buffer *ruler(const Execution *x, int64_t side)
{
    return side ? &x->call->public.result : &x->call->public.input;
}

/* schedule.program.Ruler.at */
static Py_ssize_t offset_at(const Execution *x, int64_t side, int64_t position)
{
    const mpicoll_buffer *buffer = ruler(x, side);
    int64_t block = position >> FRACTION_BITS, fraction = position - (block << FRACTION_BITS);
    Py_ssize_t start = buffer->sizes ? x->starts[side][block] : block * buffer->nbytes;
    if (!fraction)
        return start;
    Py_ssize_t unit = x->call->public.unit, items = mpicoll_block_size(buffer, block) / unit;
    return start + (Py_ssize_t)(((__int128)items * fraction + (1LL << (FRACTION_BITS - 1))) >> FRACTION_BITS) * unit;
}

static Bytes locate(const Execution *x, const Span *span)
{
    int64_t area = span->buffer - FIRST_SCRATCH, side = area < 0 ? span->buffer : x->program->areas[area].buffer;
    Py_ssize_t start = offset_at(x, side, span->lo), length = offset_at(x, side, span->hi) - start;
    if (area >= 0)
        return (Bytes){(char *)((uintptr_t)x->areas[area] + start), length};
    const mpicoll_buffer *buffer = ruler(x, side);
    int64_t block = span->lo >> FRACTION_BITS;
    if (buffer->sizes)
        start += buffer->offsets[block] - x->starts[side][block];
    return (Bytes){(char *)((uintptr_t)buffer->address + start), length};
}

static Bytes clip(Bytes bytes, Py_ssize_t skip, Py_ssize_t limit)
{
    skip = MIN(skip, bytes.length);
    return (Bytes){(char *)((uintptr_t)bytes.address + skip), MIN(bytes.length - skip, limit)};
}

typedef enum { MEASURE, GATHER, SCATTER } Walk;

/* Visits the bytes of a message. Returns their length, and their address if they lie in one run. */
static Bytes walk(const Execution *x, const Lane *lane, const Step *step, Walk how, char *holding)
{
    Py_ssize_t skip = lane->skip + step->skip, limit = MIN(lane->limit, step->limit);
    Bytes whole = {NULL, 0};
    for (const Span *span = x->program->spans + step->first_span, *end = span + step->span_count; span < end; span++) {
        Bytes all = locate(x, span), piece = clip(all, skip, limit - whole.length);
        skip -= MIN(skip, all.length);
        if (!piece.length)
            continue;
        if (how == GATHER)
            memcpy(holding + whole.length, piece.address, piece.length);
        else if (how == SCATTER)
            memcpy(piece.address, holding + whole.length, piece.length);
        if (!whole.length)
            whole.address = piece.address;
        else if (whole.address && whole.address + whole.length != piece.address)
            whole.address = NULL;
        whole.length += piece.length;
    }
    return whole;
}

/* The instructions. */

static int post(Execution *x, const Lane *lane, const Step *step, Bytes part, Handle *request)
{
    Channel *c = x->channel;
    int rank = ((int *)c->ranks.buf)[step->peer];
    if (step->opcode == RECV)
        return mpi.Irecv(part.address, part.length, mpi.byte, rank, c->tag + lane->tag, c->wire, request);
    bool synchronous = __atomic_add_fetch(&c->sent[step->peer], 1, __ATOMIC_RELAXED) % SYNCHRONOUS_EVERY == 0;
    int tag = ((int *)c->tags.buf)[step->peer] + lane->tag;
    return (synchronous ? mpi.Issend : mpi.Isend)(part.address, part.length, mpi.byte, rank, tag, c->wire, request);
}

static void start_transfer(Execution *x, const Lane *lane, const Step *step)
{
    Transfer *t = &lane->transfers[step->slot];
    Bytes message = walk(x, lane, step, MEASURE, NULL);
    *t = (Transfer){.requests = &t->one, .length = message.length};
    if (!message.length && step->span_count)
        return;
    if (message.length && (!message.address || step->flags & TO_INBOX)) {
        message.address = t->holding = must_take(message.length);
        if (step->opcode == SEND)
            walk(x, lane, step, GATHER, t->holding);
        else if (!(step->flags & TO_INBOX))
            t->scatter = step;
    }
    if (step->opcode == SEND || t->scatter)
        t->taken = t->length;
    Py_ssize_t limit = mpi.message_limit, parts = message.length <= limit ? 1 : (message.length + limit - 1) / limit;
    if (parts > 1)
        t->requests = must_take(parts * sizeof(Handle));
    for (Py_ssize_t part = 0; part < parts; part++) {
        int error = post(x, lane, step, clip(message, part * limit, limit), &t->requests[t->posted]);
        t->posted += !error;
        x->error = x->error ?: error;
    }
}

static void release_if_taken(Transfer *t)
{
    if (t->holding && t->taken == t->length) {
        give_scratch(t->holding);
        t->holding = NULL;
    }
}

/* A failed message counts as done, so that our peers get the rest of what they wait for. */
static bool finish_transfer(Execution *x, const Lane *lane, Transfer *t)
{
    for (; t->finished < t->posted; t->finished++) {
        Status status;
        int done = 0, error = mpi.Test(&t->requests[t->finished], &done, &status);
        if (!done && !error)
            return false;
        x->error = x->error ?: error;
    }
    if (t->requests != &t->one)
        give_scratch(t->requests);
    if (t->scatter)
        walk(x, lane, t->scatter, SCATTER, t->holding);
    release_if_taken(t);
    return true;
}

static void compute(Execution *x, const Lane *lane, const Step *step)
{
    const Span *spans = x->program->spans + step->first_span;
    Bytes target = clip(locate(x, &spans[step->span_count - 1]), lane->skip, lane->limit);
    Transfer *inbox = NULL;
    char *operands[2] = {NULL, NULL};
    if (!target.length)
        return;
    for (int i = 0; i < step->span_count - 1; i++)
        if (spans[i].buffer == INBOX) {
            inbox = &lane->transfers[step->slot];
            operands[i] = inbox->holding + inbox->taken;
        } else {
            Bytes operand = clip(locate(x, &spans[i]), lane->skip, lane->limit);
            operands[i] = operand.address;
            target.length = MIN(target.length, operand.length); /* unequal only in a faulty algorithm */
        }
    if (step->opcode == REDUCE)
        call_reduce(&x->call->public, operands[0], operands[1], target.address, target.length);
    else if (operands[0] != target.address)
        memmove(target.address, operands[0], target.length);
    if (inbox) {
        inbox->taken += target.length;
        release_if_taken(inbox);
    }
}

static void start_pipeline(Execution *x, const Step *pipeline)
{
    Py_ssize_t unit = x->call->public.unit;
    Py_ssize_t segment = pipeline->limit < unit ? EVERYTHING : (pipeline->limit + unit / 2) / unit * unit;
    const Step *body = pipeline + 1, *end = body + pipeline->skip;
    x->longest = 0;
    for (const Step *step = body; step < end; step++)
        if (step->span_count) {
            Bytes target = locate(x, &x->program->spans[step->first_span + step->span_count - 1]);
            x->longest = MAX(x->longest, target.length);
        }
    x->lane_count = MIN(pipeline->slot, (x->longest + segment - 1) / segment);
    for (int i = 0; i < x->lane_count; i++)
        x->lanes[i] =
            (Lane){body, end, i * segment, segment, x->main.transfers + i * x->program->slots, x->main.tag + i};
}

static Advance advance_lane(Execution *x, Lane *lane);

static Advance advance_pipeline(Execution *x, const Step *pipeline)
{
    bool moved = false, finished = true;
    for (Lane *lane = x->lanes; lane < x->lanes + x->lane_count; lane++) {
        if (lane->skip >= x->longest)
            continue;
        Advance advance = advance_lane(x, lane);
        if (advance == FINISHED) {
            lane->skip += x->lane_count * lane->limit;
            lane->step = pipeline + 1;
        }
        moved |= advance != STUCK;
        finished &= lane->skip >= x->longest;
    }
    return finished ? FINISHED : moved ? MOVED : STUCK;
}

static Advance advance_lane(Execution *x, Lane *lane)
{
    for (const Step *first = lane->step; lane->step < lane->end; lane->step++) {
        const Step *step = lane->step;
        if (step->opcode == SEND || step->opcode == RECV) {
            start_transfer(x, lane, step);
        } else if (step->opcode == WAIT) {
            if (!finish_transfer(x, lane, &lane->transfers[step->slot]))
                return step == first ? STUCK : MOVED;
        } else if (step->opcode == PIPELINE) {
            if (!x->lane_count)
                start_pipeline(x, step);
            Advance advance = advance_pipeline(x, step);
            if (advance != FINISHED)
                return step == first ? advance : MOVED;
            x->lane_count = 0;
            lane->step += step->skip;
        } else {
            compute(x, lane, step);
        }
    }
    return FINISHED;
}

Advance execution_advance(Execution *x) { return advance_lane(x, &x->main); }

/* Setting up. */

static Py_ssize_t *sum_sizes(Execution *x, Py_ssize_t *room)
{
    for (int side = 0; side < 2; side++) {
        const mpicoll_buffer *buffer = ruler(x, side);
        x->starts[side] = room;
        if (!buffer->sizes)
            continue;
        room[0] = 0;
        for (Py_ssize_t block = 0; block < buffer->blocks; block++)
            room[block + 1] = room[block] + buffer->sizes[block];
        room += buffer->blocks + 1;
    }
    return room;
}

/* Lays the scratch areas end to end from `base`, and returns their size. */
static Py_ssize_t place_areas(Execution *x, char *base)
{
    Py_ssize_t used = 0;
    for (Py_ssize_t i = 0; i < x->program->area_count; i++) {
        const Span *area = &x->program->areas[i];
        Py_ssize_t start = offset_at(x, area->buffer, area->lo);
        x->areas[i] = (char *)((uintptr_t)base + used - start);
        used += offset_at(x, area->buffer, area->hi) - start;
    }
    return used;
}

int execution_open(Execution *x, const Program *program, Call *call)
{
    x->program = program;
    x->call = call;
    x->channel = call->table->channel;
    x->error = x->lane_count = 0;
    x->scratch = NULL;
    Py_ssize_t transfers = program->slots * program->lanes;
    Py_ssize_t words = call->public.input.blocks + call->public.result.blocks + 2 + program->area_count;
    if (!(x->books = take_scratch(transfers * sizeof(Transfer) + words * sizeof(Py_ssize_t))))
        return PyErr_NoMemory(), -1;
    x->areas = (char **)sum_sizes(x, (Py_ssize_t *)((Transfer *)x->books + transfers));
    if (program->area_count) {
        if (!(x->scratch = take_scratch(place_areas(x, NULL))))
            return execution_close(x), PyErr_NoMemory(), -1;
        place_areas(x, x->scratch);
    }
    x->track = x->channel->calls++ % TRACKS;
    x->main = (Lane){program->steps, program->steps + program->step_count, 0, EVERYTHING, x->books, x->track * LANES};
    return 0;
}

void execution_close(Execution *x)
{
    give_scratch(x->books);
    give_scratch(x->scratch);
}
