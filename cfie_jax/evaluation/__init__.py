"""Decoding, scoring and tuning, in NumPy."""
