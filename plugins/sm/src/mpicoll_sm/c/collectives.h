/* Each serves `port->call`, and returns the path that it took. */
#ifndef SM_COLLECTIVES_H
#define SM_COLLECTIVES_H

#include "post.h"

sm_path serve_barrier(sm_port *port);
sm_path serve_reduce(sm_port *port); /* and allreduce */
sm_path serve_reduce_scatter(sm_port *port);
sm_path serve_scan(sm_port *port); /* and exscan */
sm_path serve_movement(sm_port *port);

/* Whether a post has room for an item for each rank. */
static inline bool items_fit(const sm_port *port, size_t unit) { return unit * (port->size - 1) <= SLOT_BYTES; }

#endif
