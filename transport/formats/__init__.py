"""Bytes to Arrow and back. Files, HTTP and taps share this code."""
