"""Counterfactuals: which words are masked, and the passes that compute the masked outputs."""
