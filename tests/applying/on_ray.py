"""Predicts on a local Ray with two workers, one of which dies: python -m tests.applying.on_ray MODEL FOLDER

Only test_ray.py starts it, with the settings that keep Ray on loopback.
"""

import os
import signal
import sys
from pathlib import Path

import ray

from cfie_jax import BatchPredictor
from cfie_jax.applying import batches


class Mortal(BatchPredictor):
    def __call__(self, batch):
        answer, folder = super().__call__(batch), Path(os.environ["HOME"])
        (folder / f"loads-{os.getpid()}").write_text(str(batches._loaded.cache_info().misses))
        if 120 in batch["n"].to_pylist() and not (folder / "died").exists():
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return answer


if __name__ == "__main__":
    model, folder = sys.argv[1:]
    options = {"num_cpus": 3, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 100_000_000}
    ray.init("local", include_dashboard=False, _temp_dir=os.environ["RAY_TMPDIR"], **options)
    assert ray.util.get_node_ip_address() == "127.0.0.1"
    ray.data.read_parquet(f"{folder}/in").repartition(8).map_batches(
        Mortal,
        fn_constructor_args=[model],
        batch_format="pyarrow",
        batch_size=25,
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=1,
    ).write_parquet(f"{folder}/out")
    ray.shutdown()
