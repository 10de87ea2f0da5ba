"""Exact values in Arrow: type names, checked casts, common types and JSON."""
