"""Tokens, tags and dependency trees."""
