"""The setting `hardware`: every difference between the code for a CPU and for an accelerator is chosen here.

Both sets of options run on any device, and compute the same model from the same batches and dropout masks.
"""

import functools
import os
from dataclasses import dataclass, replace
from pathlib import Path

from cfie_jax.batching.planning import Grid
from cfie_jax.config.schema import Hardware, ModelConfig


@dataclass(frozen=True)
class HardwareOptions:
    """Implementation choices that suit one kind of hardware. The defaults suit a CPU.

    A CPU pays for each arithmetic operation; an accelerator for each kernel launch, compilation and transfer.
    """

    name: str
    half: bool = False
    """Matrix products take bfloat16 operands and accumulate in f32. So do BERT's, if its precision is `auto`."""
    joint_directions: bool = False
    """Both directions of an LSTM run in one loop."""
    unroll: int = 1
    """How many time steps are unrolled in a loop over a sentence."""
    one_hot: bool = False
    """An embedding's gradient is a product with a one-hot matrix, not a nondeterministic scatter-add."""
    unrolled_bert: bool = False
    """BERT's layers are unrolled instead of scanned, and in bfloat16 its activations are bfloat16 too."""
    general_step_up_to: int = 0
    """Up to this rows * width ** 2, counterfactuals take the general step even where the resumed path applies."""
    chains: int = 32
    """The minimum number of chains that the resumed path runs in parallel."""
    chain_share: float = 0.0
    """A large batch runs this many chains in parallel for each of its tokens."""
    copy_tokens: int = 2048
    """How many tokens of masked copies the general step runs in parallel."""
    few_programs: bool = False
    """Short jobs pad to fewer bucket widths, since compiling another would cost more than the padding."""
    inference_rows: int = 64
    inference_slots: int = 8192
    """The most rows of an inference batch, and its most rows times width, unless `train.eval_batch_size` is set."""
    shares_rows: bool = True
    """Those two count over all devices, which share the same cores and memory."""
    grids: tuple[Grid, ...] = (
        *((1, 16), (64, 16), (64, 24), (1, 32), (8, 32), (64, 32), (48, 48)),
        *((1, 64), (16, 64), (1, 128), (8, 128), (1, 256)),
    )
    """The batch shapes of prediction."""
    step_cost: int = 48
    """Running one of those costs about as much as this many more slots."""
    encoder_grids: tuple[Grid, ...] = ((1, 16), (1, 32), (1, 48), (1, 64), (1, 128), (4, 128))
    encoder_step_cost: int = 24
    """The same for an encoder, whose rows are packed with sentences."""
    word_blocks: tuple[int, ...] = (64, 1024)
    """How many new words are embedded in a step."""
    resident_tokens: int = 1 << 15
    """How many tokens of a stream a device works on at once."""
    half_encoder: bool = False
    """BERT's products take bfloat16 if its precision is `auto`, though the others do not."""
    states_on_device: bool = False
    """A frozen encoder's output stays on the devices, if it fits."""
    decodes_on_device: bool = False
    """Rules, decoding and counts run on the devices, and not in NumPy."""
    overlap: bool = False
    """Training continues while losses and dev scores are read and checkpoints are written."""
    checkpoint_seconds: float = 0.0
    """The minimum time between two checkpoints, except before the last."""
    seeds_together: int = 1
    """The maximum number of seeds that `compare` trains in one vmapped program."""

    def half_bert(self, model: ModelConfig) -> bool:
        return self.half or self.half_encoder if model.bert_precision == "auto" else model.bert_precision == "bf16"

    def tokens_at_once(self, devices: int) -> int:
        """Every device holds all the resident tokens, so beyond a few devices their number stops growing."""
        return self.resident_tokens * (1 if self.shares_rows else min(devices, 4))


CPU = HardwareOptions(name="cpu")
ACCELERATOR = HardwareOptions(
    name="accelerator",
    half=True,
    joint_directions=True,
    unroll=4,
    one_hot=True,
    unrolled_bert=True,
    general_step_up_to=64 * 32**2,
    chains=256,
    chain_share=1 / 16,
    copy_tokens=32_768,
    few_programs=True,
    inference_rows=1024,
    inference_slots=32_768,
    shares_rows=False,
    grids=((1024, 32), (16, 64), (512, 64), (128, 128), (16, 256)),
    step_cost=4096,
    encoder_grids=((4, 128), (128, 128)),
    encoder_step_cost=1024,
    word_blocks=(256, 4096),
    resident_tokens=1 << 17,
    states_on_device=True,
    decodes_on_device=True,
    overlap=True,
    checkpoint_seconds=30.0,
    seeds_together=8,
)

GPU_OPTIONS: dict[str, int | bool] = {
    # Autotuning takes longer than a short run's steps, and picks kernels by timing them, so that two runs may differ.
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_shard_autotuning": False,  # Or a host that compiles would wait for those that have the program cached.
    "xla_gpu_exclude_nondeterministic_ops": True,
}


def options_for(setting: Hardware, platform: str) -> HardwareOptions:
    """Returns the options that the setting `hardware` selects on a platform: `cpu`, `gpu` or `tpu`."""
    if setting == "accelerator" or (setting == "auto" and platform != "cpu"):
        return ACCELERATOR
    wants_f32 = os.environ.get("JAX_DEFAULT_MATMUL_PRECISION") in ("highest", "float32")
    return replace(CPU, half_encoder=True) if platform == "cpu" and multiplies_bf16() and not wants_f32 else CPU


@functools.cache
def multiplies_bf16() -> bool:
    """Returns whether this CPU has instructions for products in bfloat16. Only Linux is asked."""
    cpus = Path("/proc/cpuinfo")
    return cpus.exists() and "avx512_bf16" in cpus.read_text()


def compiler_options(platform: str) -> dict[str, int | bool]:
    return GPU_OPTIONS if platform == "gpu" else {}


def precision_of(hardware: HardwareOptions, model: ModelConfig, platform: str) -> str:
    """Names the precision that matrix products really use. By default, JAX rounds f32 operands on accelerators."""
    full = {"gpu": "TF32", "tpu": "bf16"}.get(platform, "f32")
    usual, bert = ("bf16" if half else full for half in (hardware.half, hardware.half_bert(model)))
    return f"{usual} (BERT: {bert})" if model.encoder == "bert" and bert != usual else usual
