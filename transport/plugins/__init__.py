"""Plugins: functions that take a DataFrame and return one, after a read or before a write."""
