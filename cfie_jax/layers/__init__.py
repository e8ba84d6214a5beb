"""Neural layers that know nothing of the task."""
