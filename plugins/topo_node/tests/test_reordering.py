"""The component on real ranks."""

from pathlib import Path

PROGRAM = Path(__file__).with_name("reordering.py")
SETTINGS = {"topo_node_verbose": 1, "topo_node_max_edges": 7}


def check_report(done):
    assert "grid [2, 2]: traffic between hosts 4 before, 2 after" in done.stderr
    assert "distributed graph: traffic between hosts 18 before, 2 after" in done.stderr
    assert done.stderr.count("not reordering a graph of 8 edges: topo_node_max_edges is 7") == 1


def test_on_pretended_hosts(mpirun):
    check_report(mpirun(4, PROGRAM, "node", mca={**SETTINGS, "coll_base_host_map": "0,1,1,0", "topo": "node"}))
