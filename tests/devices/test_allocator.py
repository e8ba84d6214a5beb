import os
import subprocess
import sys

PROGRAM = """
import psutil
from cfie_jax.devices.allocator import keep_freed_memory, release_freed_memory

def resident():
    return psutil.Process().memory_info().rss >> 20

keep_freed_memory()
before = resident()
block = b"x" * (200 << 20)
del block
kept = resident()
release_freed_memory()
print(kept - before, resident() - before)
"""


def test_freed_memory_is_kept_until_it_is_released():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment | {"JAX_PLATFORMS": "cpu"})
    kept, left = map(int, printed.split())
    assert kept > 150 and left < 20
