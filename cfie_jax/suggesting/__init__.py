"""What to annotate next, and which annotations to check again."""
