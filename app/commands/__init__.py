"""The subcommands. Each has `add_arguments(parser)` and `run(arguments)`, and is imported only when chosen."""
