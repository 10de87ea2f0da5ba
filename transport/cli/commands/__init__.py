"""Every click command in a module of this package is a `transport` command.

Import the public API inside a command, so that `--help` stays quick.
"""
