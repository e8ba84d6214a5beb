"""Putting a model to work: on files of any size, on a cluster, and behind a web service."""
