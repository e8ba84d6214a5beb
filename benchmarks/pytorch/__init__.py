"""The same models in PyTorch, as yardsticks."""
