"""A reader for each format. `format_table` says which one a file gets."""
