"""The `torch-tb-profiler` command: one module a subcommand."""
