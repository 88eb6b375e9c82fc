/* Barrier and the reductions. Operands always meet in rank order. All paths but the tree fold strictly from left
 * to right, and on all of them every rank gets the same bits. */
#include "collectives.h"

enum { EVERYONE = -1, NOBODY = -2 }; /* who gets a result, besides a root */

/* The sizes up to which the fewest hops beat the least work. */
enum { FLAT_BYTES = 4096, TREE_BYTES_A_RANK = 256, FLAT_SCAN_BYTES = 1024 };

/* Every rank is busy anyway, so two copies within the caches beat the kernel's one, until the shares outgrow
 * the caches or many ranks leave each too small a part of a post. */
static inline bool suits_single_copy(const sm_port *port, size_t share)
{
    return port->single_copy && share >= 64 << 10 && share * (port->size - 1) >= 8 << 20;
}

/* A fold in progress. Only the last operand writes to `out`, so that may be any of the operands. */
typedef struct {
    int missing;
    char *out;
    size_t nbytes;
    const char *so_far;
} sm_fold;

static inline void fold_in(sm_port *port, sm_fold *fold, const char *operand)
{
    char *to = --fold->missing ? port->lease->scratch->partial : fold->out;
    if (fold->so_far) {
        if (port->call->kernel)
            port->call->kernel(fold->so_far, operand, to, fold->nbytes);
        else
            api->reduce(port->call, fold->so_far, operand, to, fold->nbytes);
        operand = to;
    } else if (!fold->missing && operand != to) {
        copy_bytes(to, operand, fold->nbytes);
    }
    fold->so_far = operand;
}

/* Folds the posts of the first `ranks` ranks, with `own` for this rank's. */
static inline void fold_posts(sm_port *port, int ranks, const char *own, char *out, size_t nbytes)
{
    sm_fold fold = {ranks, out, nbytes, NULL};
    for (int peer = 0; peer < ranks; peer++)
        fold_in(port, &fold, peer == port->rank ? own : await_post(port, peer));
}

/* The most whole items in `limit` bytes, in whole cache lines if that can be; at least one item. */
static size_t whole_items(size_t limit, size_t unit)
{
    size_t grain = unit * LINE <= limit ? unit * LINE : unit;
    return Py_MAX(limit / grain * grain, unit);
}

static inline size_t piece_of(const mpicoll_call *call, size_t limit)
{
    return (size_t)call->nbytes <= limit ? (size_t)call->nbytes : whole_items(limit, call->unit);
}

/* Every rank that wants the result folds all the operands: one hop. */
static sm_path reduce_flat(sm_port *port, int root)
{
    const mpicoll_call *call = port->call;
    size_t total = call->nbytes, piece = piece_of(call, root == EVERYONE ? SLOT_BYTES : PIECE_BYTES);
    for (size_t at = 0; at < total; at += piece, next_step(port)) {
        size_t nbytes = Py_MIN(piece, total - at);
        if (root != port->rank)
            post_copy(port, call->input.address + at, nbytes);
        if (root == port->rank || root == EVERYONE)
            fold_posts(port, port->size, call->input.address + at, call->result.address + at, nbytes);
    }
    return PATH_FLAT;
}

/* The k-nomial tree on rank 0, whose subtrees are runs of ranks: the child after `child`, which starts as the
 * rank itself. Gives `size` or more after the last. */
static int next_child(const sm_port *port, int child)
{
    int span = 1;
    while (span * port->degree <= child - port->rank)
        span *= port->degree;
    int next = child + span;
    if (next - port->rank == span * port->degree)
        span *= port->degree;
    return port->rank % (span * port->degree) ? port->size : next;
}

/* Each rank posts the fold of its subtree, so rank 0's post is the result. */
static sm_path reduce_tree(sm_port *port, int root)
{
    const mpicoll_call *call = port->call;
    size_t total = call->nbytes, piece = piece_of(call, PIECE_BYTES);
    int operands = 0;
    for (int child = port->rank; child < port->size; child = next_child(port, child))
        operands++;
    for (size_t at = 0; at < total; at += piece, next_step(port)) {
        size_t nbytes = Py_MIN(piece, total - at);
        sm_fold fold = {operands, claim(port, nbytes), nbytes, NULL};
        for (int child = port->rank; child < port->size; child = next_child(port, child))
            fold_in(port, &fold, child == port->rank ? call->input.address + at : await_post(port, child));
        publish(port, fold.out);
        if (root == port->rank || root == EVERYONE)
            copy_bytes(call->result.address + at, await_post(port, 0), nbytes);
    }
    return PATH_TREE;
}

sm_path serve_barrier(sm_port *port)
{
    if (port->size <= port->degree) {
        publish(port, claim(port, 0));
        for (int distance = 1; distance < port->size; distance++)
            await_post(port, rank_after(port, distance));
        return PATH_FLAT;
    }
    for (int child = next_child(port, port->rank); child < port->size; child = next_child(port, child))
        await_post(port, child);
    publish(port, claim(port, 0));
    await_post(port, 0);
    return PATH_TREE;
}

/* The vector cut into a share for each rank: `each` bytes until none are left, or else the input's blocks. */
typedef struct {
    size_t each, longest;
} sm_shares;

typedef struct {
    size_t start, nbytes;
} sm_span;

/* At most `limit` bytes of a rank's share, from `at` on. */
static inline sm_span share_of(const sm_port *port, sm_shares shares, int rank, size_t at, size_t limit)
{
    const mpicoll_buffer *input = &port->call->input;
    size_t start, end;
    if (shares.each) {
        start = rank * shares.each;
        end = Py_MIN(start + shares.each, (size_t)port->call->nbytes);
    } else {
        start = mpicoll_block(input, rank) - input->address;
        end = start + mpicoll_block_size(input, rank);
    }
    return start + at < end ? (sm_span){start + at, Py_MIN(limit, end - start - at)} : (sm_span){0, 0};
}

/* Where a rank's piece is in `sender`'s post, which has none for the sender. */
static inline size_t place_in_post(int rank, int sender, size_t piece) { return among_others(rank, sender) * piece; }

static void post_pieces(sm_port *port, sm_shares shares, size_t at, size_t piece)
{
    char *post = claim(port, (port->size - 1) * piece);
    for (int distance = 1; distance < port->size; distance++) {
        int peer = rank_after(port, distance);
        sm_span span = share_of(port, shares, peer, at, piece);
        fill(port, post + place_in_post(peer, port->rank, piece), port->call->input.address + span.start, span.nbytes);
    }
    publish(port, post);
}

static void fold_pieces(sm_port *port, sm_span own, size_t piece, char *out)
{
    sm_fold fold = {port->size, out, own.nbytes, NULL};
    for (int peer = 0; own.nbytes && peer < port->size; peer++)
        fold_in(port, &fold, peer == port->rank
                    ? port->call->input.address + own.start
                    : (const char *)await_post(port, peer) + place_in_post(port->rank, peer, piece));
}

/* Each rank folds its share, piece by piece: into `out` if nobody else gets it, and else for the result. */
static sm_path reduce_in_slots(sm_port *port, sm_shares shares, int root, char *out)
{
    const mpicoll_call *call = port->call;
    size_t piece = shares.longest;
    if (piece * (port->size - 1) > SLOT_BYTES)
        piece = whole_items(SLOT_BYTES / (port->size - 1), call->unit);
    for (size_t at = 0; at < shares.longest; at += piece, next_step(port)) {
        sm_span own = share_of(port, shares, port->rank, at, piece);
        post_pieces(port, shares, at, piece);
        if (root == NOBODY) {
            fold_pieces(port, own, piece, out + at);
            continue;
        }
        /* Claimed as part of the next step, while this one is still being read. */
        port->step++;
        char *folded = claim(port, own.nbytes);
        port->step--;
        fold_pieces(port, own, piece, folded);
        next_step(port);
        publish(port, folded);
        for (int distance = 0; (root == port->rank || root == EVERYONE) && distance < port->size; distance++) {
            int peer = rank_after(port, distance);
            sm_span span = share_of(port, shares, peer, at, piece);
            if (span.nbytes)
                copy_bytes(call->result.address + span.start, await_post(port, peer), span.nbytes);
        }
    }
    return PATH_SHARES;
}

static void exchange_addresses(sm_port *port)
{
    uint64_t own[] = {(uintptr_t)port->call->input.address, (uintptr_t)port->call->result.address};
    post_copy(port, own, sizeof own);
    for (int distance = 1; distance < port->size; distance++) {
        int peer = rank_after(port, distance);
        const uint64_t *theirs = await_post(port, peer);
        port->peers[peer].input = theirs[0];
        port->peers[peer].result = theirs[1];
    }
}

/* As reduce_in_slots, straight from and to the others' buffers. A rank touches only its share of any buffer. */
static sm_path reduce_single_copy(sm_port *port, sm_shares shares, int root, char *out)
{
    const mpicoll_call *call = port->call;
    sm_scratch *scratch = port->lease->scratch;
    size_t piece = whole_items(SCRATCH_BYTES, call->unit);
    exchange_addresses(port);
    sm_span own;
    for (size_t at = 0; (own = share_of(port, shares, port->rank, at, piece)).nbytes; at += piece) {
        sm_fold fold = {port->size, scratch->partial, own.nbytes, NULL};
        if (root == NOBODY)
            fold.out = out + at;
        else if (root == port->rank || root == EVERYONE)
            fold.out = call->result.address + own.start;
        for (int peer = 0; peer < port->size; peer++) {
            char *operand = call->input.address + own.start;
            if (peer != port->rank) {
                operand = peer ? scratch->operand : scratch->partial;
                pull(port, peer, port->peers[peer].input + own.start, operand, own.nbytes);
            }
            fold_in(port, &fold, operand);
        }
        for (int distance = 1; distance < port->size; distance++) {
            int peer = rank_after(port, distance);
            if (root == peer || root == EVERYONE)
                push(port, peer, port->peers[peer].result + own.start, fold.out, own.nbytes);
        }
    }
    next_step(port);
    advance_horizon(port, port->first_step); /* the others are out of this rank's buffers */
    return PATH_SINGLE_COPY;
}

static sm_path reduce_by_shares(sm_port *port, sm_shares shares, int root, char *out)
{
    return (suits_single_copy(port, shares.longest) ? reduce_single_copy : reduce_in_slots)(port, shares, root, out);
}

sm_path serve_reduce(sm_port *port)
{
    const mpicoll_call *call = port->call;
    int root = call->collective == MPICOLL_ALLREDUCE ? EVERYONE : call->root;
    size_t total = call->nbytes, size = port->size;
    expect_work(port, total);
    if (port->size > port->degree) {
        if (total <= TREE_BYTES_A_RANK * size && call->order != MPICOLL_SERIAL_ORDER)
            return reduce_tree(port, root);
    } else if (total <= FLAT_BYTES || (size == 2 && (root != EVERYONE || !suits_single_copy(port, total / 2)))) {
        return reduce_flat(port, root); /* on two ranks, shares would move no less */
    }
    size_t each = round_up((total + size - 1) / size, LINE % call->unit ? call->unit : LINE);
    return reduce_by_shares(port, (sm_shares){each, each}, root, NULL);
}

sm_path serve_reduce_scatter(sm_port *port)
{
    const mpicoll_call *call = port->call;
    sm_shares shares = {0, 0};
    for (int rank = 0; rank < port->size; rank++)
        shares.longest = Py_MAX(shares.longest, (size_t)mpicoll_block_size(&call->input, rank));
    expect_work(port, call->nbytes);

    /* In place, the front of the input may hold another rank's operand until the end. */
    size_t own = mpicoll_block_size(&call->input, port->rank);
    bool aside = call->in_place && own && mpicoll_block(&call->input, port->rank) != call->result.address;
    char *out = aside ? api->take_scratch(own) : call->result.address;
    if (aside && !out)
        fail(port, FAULT_NO_MEMORY, port->rank);
    sm_path path = reduce_by_shares(port, shares, NOBODY, out);
    if (aside) {
        copy_bytes(call->result.address, out, own);
        api->give_scratch(out);
    }
    return path;
}

/* Each rank extends the prefix of the rank before it: work that does not grow with the ranks. */
static void scan_chain(sm_port *port, const char *input, char *result, size_t nbytes)
{
    bool inclusive = port->call->collective == MPICOLL_SCAN, last = port->rank == port->size - 1;
    const char *before = port->rank ? await_post(port, port->rank - 1) : NULL;
    sm_fold fold = {1, last ? result : claim(port, nbytes), nbytes, before};
    if (inclusive || !last)
        fold_in(port, &fold, input);
    if (!last)
        publish(port, fold.out);
    const char *prefix = inclusive ? fold.out : before;
    if (prefix && prefix != result)
        copy_bytes(result, prefix, nbytes);
}

sm_path serve_scan(sm_port *port)
{
    const mpicoll_call *call = port->call;
    size_t total = call->nbytes, piece = piece_of(call, PIECE_BYTES);
    if (total && total <= FLAT_SCAN_BYTES) {
        if (port->rank < port->size - 1)
            post_copy(port, call->input.address, total);
        fold_posts(port, port->rank + (call->collective == MPICOLL_SCAN), call->input.address, call->result.address,
                   total);
        return PATH_FLAT;
    }
    if (call->collective == MPICOLL_EXSCAN && port->size == 2)
        return serve_movement(port);
    expect_work(port, total);
    for (size_t at = 0; at < total; at += piece, next_step(port))
        scan_chain(port, call->input.address + at, call->result.address + at, Py_MIN(piece, total - at));
    return PATH_CHAIN;
}
