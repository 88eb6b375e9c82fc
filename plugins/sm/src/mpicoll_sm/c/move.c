/* The collectives that only move data: bcast, the gathers, the scatters and the alltoalls.
 *
 * They share one protocol, which relies on no common size. The sender decides for each block and says so in a
 * parcel: either the block follows piece by piece, one a step, or it is lent for a single copy. The receiver
 * copies the front of a lent block, and the sender the rest, to a landing that the receiver posts. */
#include "collectives.h"

enum {
    LEND_BYTES = 128 << 10,       /* below this, system calls cost more than a second copy... */
    LEND_TO_ALL_BYTES = 64 << 10, /* ...or below this, where no rank is idle to make that copy */
    PAST_CACHE_BYTES = 8 << 20,   /* a result that would not stay in the caches anyway */
};

typedef struct {
    uint64_t nbytes : 63, lent : 1; /* of the whole block */
    union {
        uint64_t address;
        struct {
            uint32_t offset, length; /* of this step's piece, in the sender's lane */
        };
    };
} sm_parcel;

typedef struct {
    uint64_t address, nbytes;
} sm_landing;

/* Peers, by their distance from this rank: `first` to `last`, or none. */
typedef struct {
    int first, last;
} sm_range;

typedef struct {
    sm_range to, from;
    bool personal; /* a sender has a block for each rank, not one for all */
    bool collects; /* a receiver has a block from each rank */
    bool landed, lent, past_cache;
    size_t lend_from, piece, sent;
} sm_move;

static inline sm_move plan(const sm_port *port)
{
    int root = port->call->root;
    bool is_root = root == port->rank;
    int distance = root - port->rank + (root < port->rank ? port->size : 0);
    sm_range all = {1, port->size - 1}, none = {1, 0};
    sm_range outwards = is_root ? all : none, inwards = is_root ? none : (sm_range){distance, distance};
    switch (port->call->collective) {
    case MPICOLL_EXSCAN: /* on two ranks, where it is a Bcast of the first one's input */
    case MPICOLL_BCAST:  /* one copy to the slots feeds any number of readers */
        return (sm_move){outwards, inwards, .lend_from = port->size == 2 ? LEND_BYTES : SIZE_MAX};
    case MPICOLL_SCATTER:
    case MPICOLL_SCATTERV:
        return (sm_move){outwards, inwards, .personal = true, .lend_from = LEND_BYTES};
    case MPICOLL_GATHER:
    case MPICOLL_GATHERV:
        return (sm_move){inwards, outwards, .collects = true, .lend_from = LEND_BYTES};
    case MPICOLL_ALLGATHER:
    case MPICOLL_ALLGATHERV:
        return (sm_move){all, all, .collects = true, .lend_from = LEND_TO_ALL_BYTES};
    default: /* in place, a block is overwritten while it is still being sent */
        return (sm_move){all, all, .personal = true, .collects = true,
                         .lend_from = port->call->in_place ? SIZE_MAX : LEND_TO_ALL_BYTES};
    }
}

static inline bool any(sm_range range) { return range.first <= range.last; }

/* How much of a lent block its sender copies, so that all ranks have about the same to do. */
static size_t senders_part(const sm_port *port, size_t nbytes)
{
    switch (port->call->collective) {
    case MPICOLL_EXSCAN:
    case MPICOLL_BCAST:
        return nbytes / port->size;
    case MPICOLL_GATHER:
    case MPICOLL_GATHERV:
        return nbytes - nbytes / 2 / port->size;
    case MPICOLL_SCATTER:
    case MPICOLL_SCATTERV:
        return nbytes / 2 / port->size;
    default:
        return 0;
    }
}

static inline bool lends(const sm_move *move, size_t nbytes) { return nbytes >= move->lend_from; }

static inline void deliver(const sm_move *move, char *to, const char *from, size_t nbytes)
{
    if (move->past_cache)
        copy_past_cache(to, from, nbytes);
    else
        copy_bytes(to, from, nbytes);
}

/* Returns whether any block has more pieces. */
static inline bool post_parcels(sm_port *port, sm_move *move)
{
    const mpicoll_buffer *input = &port->call->input;
    int count = move->personal ? port->size - 1 : 1;
    sm_parcel *parcels = (sm_parcel *)claim(port, count * sizeof *parcels);
    bool more = false;
    for (int index = 0; index < count; index++) {
        int block = move->personal ? index + (index >= port->rank) : 0;
        const char *data = mpicoll_block(input, block);
        size_t nbytes = mpicoll_block_size(input, block);
        sm_parcel parcel = {.nbytes = nbytes};
        if (lends(move, nbytes)) {
            parcel.lent = move->lent = true;
            parcel.address = (uintptr_t)data;
        } else if (nbytes > move->sent) {
            parcel.length = Py_MIN(move->piece, nbytes - move->sent);
            char *room = claim(port, parcel.length);
            fill(port, room, data + move->sent, parcel.length);
            parcel.offset = room - (char *)port->lane;
            more |= nbytes > move->sent + move->piece;
        }
        parcels[index] = parcel;
    }
    publish(port, parcels);
    move->sent += move->piece;
    return more;
}

static void post_landings(sm_port *port, sm_move *move)
{
    const mpicoll_buffer *result = &port->call->result;
    sm_landing *landings = (sm_landing *)claim(port, result->blocks * sizeof *landings);
    for (Py_ssize_t block = 0; block < result->blocks; block++)
        landings[block] = (sm_landing){(uintptr_t)mpicoll_block(result, block), mpicoll_block_size(result, block)};
    publish(port, landings);
    move->landed = true;
}

static void push_senders_parts(sm_port *port, const sm_move *move)
{
    const mpicoll_buffer *input = &port->call->input;
    for (int distance = move->to.first; distance <= move->to.last; distance++) {
        int peer = rank_after(port, distance), block = move->personal ? peer : 0;
        size_t nbytes = mpicoll_block_size(input, block), front = nbytes - senders_part(port, nbytes);
        if (!lends(move, nbytes) || front == nbytes)
            continue;
        sm_landing landing = ((const sm_landing *)await_post(port, peer))[move->collects ? port->rank : 0];
        if (nbytes <= landing.nbytes)
            push(port, peer, landing.address + front, mpicoll_block(input, block) + front, nbytes - front);
    }
}

/* Returns whether the peer has more pieces. A block that does not fit is dropped, so that the call still ends. */
static inline bool take_parcel(sm_port *port, sm_move *move, int peer)
{
    const mpicoll_call *call = port->call;
    sm_peer *sender = &port->peers[peer];
    int block = move->collects ? peer : 0;
    char *to = mpicoll_block(&call->result, block);
    sm_parcel parcel = ((const sm_parcel *)await_post(port, peer))[move->personal ? among_others(port->rank, peer) : 0];
    bool fits = parcel.nbytes <= (size_t)mpicoll_block_size(&call->result, block);
    if (!fits) {
        port->fault = FAULT_TRUNCATED;
        port->culprit = peer;
    }
    size_t reach = parcel.lent ? parcel.nbytes : sender->received + parcel.length;
    if (call->in_place && move->personal && move->collects && reach > move->sent)
        fail(port, FAULT_MISMATCH, peer); /* not in place itself, it would overwrite what is still to be sent */

    if (parcel.lent) {
        size_t rest = senders_part(port, parcel.nbytes);
        if (rest && !move->landed)
            post_landings(port, move);
        if (fits)
            pull(port, peer, parcel.address, to, parcel.nbytes - rest);
        move->lent = true;
        sender->lent = rest > 0;
    } else if (fits) {
        deliver(move, to + sender->received, (const char *)sender->lane + parcel.offset, parcel.length);
    }
    sender->received = reach;
    return sender->more = reach < parcel.nbytes;
}

/* Neither side leaves while the other may be in its buffer. */
static void await_borrowers(sm_port *port, const sm_move *move)
{
    for (int distance = move->to.first; distance <= move->to.last; distance++) {
        int peer = rank_after(port, distance);
        if (lends(move, mpicoll_block_size(&port->call->input, move->personal ? peer : 0)))
            await_done(port, peer, port->first_step);
    }
    for (int distance = move->from.first; distance <= move->from.last; distance++)
        if (port->peers[rank_after(port, distance)].lent)
            await_done(port, rank_after(port, distance), port->first_step);
}

static inline size_t longest_block(const mpicoll_buffer *buffer)
{
    Py_ssize_t longest = buffer->blocks && !buffer->sizes ? buffer->nbytes : 0;
    for (Py_ssize_t block = 0; buffer->sizes && block < buffer->blocks; block++)
        longest = Py_MAX(longest, buffer->sizes[block]);
    return longest;
}

/* What this rank sends to itself. */
typedef struct {
    char *to;
    const char *from;
    size_t left;
} sm_own;

static inline sm_own own_block(sm_port *port, const sm_move *move)
{
    const mpicoll_call *call = port->call;
    if (!call->input.blocks || !call->result.blocks || call->in_place || call->collective == MPICOLL_EXSCAN)
        return (sm_own){0};
    int from = move->personal ? port->rank : 0, to = move->collects ? port->rank : 0;
    if (mpicoll_block_size(&call->input, from) > mpicoll_block_size(&call->result, to)) {
        port->fault = FAULT_TRUNCATED;
        port->culprit = port->rank;
        return (sm_own){0};
    }
    return (sm_own){mpicoll_block(&call->result, to), mpicoll_block(&call->input, from),
                    mpicoll_block_size(&call->input, from)};
}

static inline void copy_own(const sm_move *move, sm_own *own, size_t limit)
{
    size_t nbytes = Py_MIN(limit, own->left);
    if (nbytes) {
        deliver(move, own->to, own->from, nbytes);
        *own = (sm_own){own->to + nbytes, own->from + nbytes, own->left - nbytes};
    }
}

sm_path serve_movement(sm_port *port)
{
    const mpicoll_call *call = port->call;
    size_t arriving = longest_block(&call->result), longest = Py_MAX(arriving, longest_block(&call->input));
    sm_move move = plan(port);
    if (!port->single_copy)
        move.lend_from = SIZE_MAX;
    move.piece = PIECE_BYTES;
    if (move.personal && port->size > 2)
        move.piece = Py_MIN(PIECE_BYTES, SLOT_BYTES / (port->size - 1) / LINE * LINE);
    move.past_cache = arriving * call->result.blocks >= PAST_CACHE_BYTES;
    expect_work(port, longest * port->size);

    sm_own own = own_block(port, &move);
    bool sending = any(move.to), receiving = any(move.from);
    bool expects_loan = receiving && lends(&move, arriving);
    if (expects_loan && senders_part(port, arriving))
        post_landings(port, &move);
    for (int distance = move.from.first; distance <= move.from.last; distance++) {
        sm_peer *sender = &port->peers[rank_after(port, distance)];
        sender->received = 0;
        sender->more = true;
        sender->lent = false;
    }
    for (; sending || receiving; next_step(port)) {
        if (sending)
            sending = post_parcels(port, &move);
        if (move.lent && port->step == port->first_step)
            push_senders_parts(port, &move);
        copy_own(&move, &own, move.lent || expects_loan ? SIZE_MAX : move.piece);
        receiving = false;
        for (int distance = move.from.first; distance <= move.from.last; distance++)
            if (port->peers[rank_after(port, distance)].more)
                receiving |= take_parcel(port, &move, rank_after(port, distance));
    }
    copy_own(&move, &own, SIZE_MAX);
    if (!move.lent)
        return PATH_SLOTS;
    await_borrowers(port, &move);
    return PATH_SINGLE_COPY;
}
