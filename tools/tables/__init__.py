"""The manual's tables, by topic. Each function makes one from benchmarks/results/."""
