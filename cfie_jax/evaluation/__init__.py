"""Scores, errors, tuning and calibration, in NumPy."""
