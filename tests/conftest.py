"""Every test runs offline, on four simulated devices, with a cache of its own."""

import atexit
import gc
import importlib.metadata
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from cfie_jax import CfieError
from cfie_jax.support.environment import cache_folder
from cfie_jax.syntax.pipelines import locate

USER_CACHE = os.environ.setdefault("CFIE_TEST_USER_CACHE", str(cache_folder()))
CACHE = tempfile.mkdtemp(prefix="cfie-tests-")

os.environ.pop("CFIE_DATA", None)
os.environ.update(CFIE_OFFLINE="1", CFIE_CACHE=CACHE, JAX_NUM_CPU_DEVICES="4", NO_PROXY="127.0.0.1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Idle threads of NumPy and PyTorch spin on cores that other tests need.
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
gc.set_threshold(100_000)  # As the command line does.
atexit.register(gc.freeze)
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
# The models are tiny, so optimising their programs would take longer than running them.
FLAGS = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
# The older emitters compile twice as fast. XLA aborts on a flag that it does not know, so only this version gets it.
if importlib.metadata.version("jaxlib").startswith("0.10."):
    FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", FLAGS)

# Where there is a core for each pytest worker and none to spare, each keeps to its own, which saves a sixth.
if hasattr(os, "sched_setaffinity"):
    CORES = sorted(os.sched_getaffinity(0))
    if os.environ.get("PYTEST_XDIST_WORKER_COUNT") == str(len(CORES)):
        os.sched_setaffinity(0, [CORES[int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw")) % len(CORES)]])

LONG = (
    *("benchmarks/*", "experiment/*_runs.py", "experiment/test_runs.py", "experiment/test_compare.py"),
    *(
        "experiment/test_cross_fitting.py",
        "commands/test_own_files.py",
        "training/test_training.py",
        "augmentation/test_baselines.py",
    ),
    *("devices/test_hosts.py", "devices/test_hardware.py", "tools/test_compile_for_device.py", "test_package.py"),
    *("layers/test_bert.py", "corpus/readers/test_fuzz.py", "applying/test_ray.py", "applying/test_service.py"),
)
"""What --quick leaves out: most tests that train, start processes or compare with PyTorch."""


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the long tests, to be done in about a minute")
    parser.addoption("--slow", action="store_true", help="also check the large encoders, which downloads 2.4 GB")


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("--quick") and any(collection_path.match(f"tests/{each}") for each in LONG)) or None


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("downloads a large encoder: pass --slow")


def pytest_unconfigure():
    shutil.rmtree(CACHE, ignore_errors=True)


def unavailable(reason):
    """Skips on a user's machine. In CI everything must be there."""
    if os.environ.get("CFIE_REQUIRE_ALL_TESTS"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        unavailable("needs the public corpora and reader cases in ../shared")
    return folder


@pytest.fixture(scope="session")
def english():
    """The name of a small spaCy pipeline. It is fetched into the user's cache, so that it is fetched once."""
    name = "en_core_web_sm"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFIE_CACHE", USER_CACHE)
        try:
            folder = locate(name)
        except CfieError as error:
            unavailable(str(error))
    Path(CACHE, "spacy").mkdir(exist_ok=True)
    Path(CACHE, "spacy", name).symlink_to(folder)
    return name


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    from tests.encoders import save_tiny_encoder

    return save_tiny_encoder(tmp_path_factory.mktemp("bert"), "bert")


@pytest.fixture(scope="session")
def tiny_pipeline(tmp_path_factory):
    from tests.storage.exports import write_pipeline

    return write_pipeline(tmp_path_factory.mktemp("spacy") / "tiny")


@pytest.fixture
def write(tmp_path):
    """Writes a file under the test's folder, and gives its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def raw_tagger(tmp_path_factory):
    """The folder of a run that finds the names of `tests.builders` in raw text, and needs no parser."""
    import cfie_jax
    from tests.builders import tiny_config, write_corpus

    folder = write_corpus(tmp_path_factory.mktemp("raw"), (96, 16, 16))
    settings = {
        "data__dir": str(folder),
        "data__trees": "spacy",
        "data__spacy_model": "blank:en",
        "mask__scope": "none",
    }
    settings |= {"model__edge": "mlp", "model__heads": ("x",), "model__char_size": 0, "rules__tried": ("plain",)}
    cfie_jax.train(tiny_config(**settings, train__epochs=5, train__keep="last", train__patience=0), folder / "run")
    return str(folder / "run")
