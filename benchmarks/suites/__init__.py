"""Each module has a generator, `cases(bench)`."""
