from mpicoll.testing import assert_conforms

SLOTS = {"allreduce", "iallreduce", "reduce", "ireduce"}


def test_it_equals_numpy_on_1_to_9_ranks():
    served = assert_conforms("spacc", ranks=9, rounds=3)
    assert {(each.slot, each.size) for each in served} == {(s, size) for s in SLOTS for size in range(2, 10)}
    # It keeps rank order, so it hands down no call at all, whatever the operator and the count.
    assert {(each.component, each.algorithm) for each in served} == {("spacc", "rabenseifner")}


def test_it_leaves_one_rank_and_the_serial_fold_to_others():
    mca = {"coll": "basic,spacc", "coll_base_associative": 0}
    served = assert_conforms(None, ranks=3, slots=SLOTS, rounds=3, mca=mca)
    assert {each.component for each in served} == {"basic"}
    assert {each.size for each in served} == {1, 2, 3}
