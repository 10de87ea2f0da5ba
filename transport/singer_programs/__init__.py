"""`tap-transport` and `target-transport`: any reader as a Singer tap, any writer as a target."""
