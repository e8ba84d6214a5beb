"""Generated training examples for relations. The backbone and other models are passed in as functions."""
