"""One file for each collective, with its algorithms in the order of Open MPI's numbers.

Costs are those of the busiest rank, for p ranks and n bytes: the vector, or all p blocks together.
p' is the largest power of two up to p.
"""

#: Bytes of a segment, for the algorithms that have no point without segments.
SEGMENT = 128 * 1024
