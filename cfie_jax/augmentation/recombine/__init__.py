"""Our generators, which keep an example's label and swap its names, context or frame."""
