"""The command line on CPU hosts whose `jax.process_index()` is not their `--process_id`, as on a TPU pod."""

import sys

import jax
from jax._src.distributed import global_state

from cfie_jax.devices import hosts
from cfie_jax.main import main

initialize = jax.distributed.initialize


def initialize_reversed(*arguments, **options):
    initialize(*arguments, **options)
    given = global_state.process_id
    global_state.process_id = place = global_state.num_processes - 1 - given
    assert jax.process_index() == place  # The backend starts here, and keeps this number.
    global_state.process_id = given


if __name__ == "__main__":
    jax.distributed.initialize = initialize_reversed
    hosts.VISIBLE_SECONDS = 0.5  # They share one disk.
    sys.exit(main())
