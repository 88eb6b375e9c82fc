"""The ``mpicoll`` command. Each file here that defines ``command`` is the subcommand of its name."""
