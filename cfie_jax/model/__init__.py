"""The structural causal model and its parts."""
