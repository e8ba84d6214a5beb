"""Our speed beside that of our peers, on a CPU or a GPU: python -m benchmarks.throughput"""
