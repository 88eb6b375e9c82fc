from mpicoll.schedule import COMMUTATIVE, POWER_OF_TWO, algorithm
from mpicoll.testing import Kind, assert_conforms, assert_proved, prove


def test_it_is_proved():
    assert_proved("swing")


def test_it_serves_as_a_component():
    served = assert_conforms("swing", ranks=9, rounds=3)
    assert {each.size for each in served if each.algorithm == "swing"} == set(range(1, 10))


def test_it_serves_as_an_algorithm_of_tuned():
    forced = {"coll_tuned_allreduce_algorithm": "swing"}
    served = assert_conforms("tuned", ranks=4, slots=["allreduce", "iallreduce"], mca=forced)
    assert ("allreduce", "tuned", "swing", 4, 0) in served


def test_swapping_the_whole_vector_gives_ranks_different_bits():
    @algorithm("allreduce", needs=(COMMUTATIVE, POWER_OF_TWO))
    def whole_vector(s):
        for step in range(s.size.bit_length() - 1):
            partner = (s.rank + (-1) ** s.rank * (1 - (-2) ** (step + 1)) // 3) % s.size
            s.send(s.result, to=partner)
            s.recv_reduce(s.result, source=partner, source_first=s.rank >> step & 1)

    fault = prove(whole_vector).fault
    assert (fault.kind, fault.size) == (Kind.BITS_DIFFER, 8)
