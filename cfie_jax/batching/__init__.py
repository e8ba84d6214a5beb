"""From parsed records to padded NumPy arrays."""
