"""Moves batches from any source to any sink. It names no provider."""
