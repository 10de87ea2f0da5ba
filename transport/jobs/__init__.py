"""Jobs: one source, through plugins, into one or several targets."""
