"""Writing files."""

import os

from cfie_jax.support.files import write_bytes


def test_a_file_is_replaced_on_a_system_without_owners(write, monkeypatch):
    path = write("out.jsonl", "old")
    monkeypatch.delattr(os, "chown")
    write_bytes(path, b"new")
    assert path.read_bytes() == b"new"
