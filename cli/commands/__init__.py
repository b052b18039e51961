"""One module per command, found by its name and imported only when needed.

A module's docstring is its help. It defines `configure(parser) -> None`, which adds its arguments, and
`run(args) -> int`, which returns the exit status. An InputError or OSError that it raises becomes exit status 2.
"""
