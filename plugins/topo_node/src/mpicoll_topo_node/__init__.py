"""The topo component node: with reorder=True, it renumbers ranks so that neighbours share a host."""

__all__: list[str] = []
