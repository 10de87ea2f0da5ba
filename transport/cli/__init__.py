"""The commands of the shell and of `%transport`. Each returns an object to show."""
