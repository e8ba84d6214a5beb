"""The PyTorch yardstick for an accelerator: in our precision, decoding on the device, with CUDA graphs and compiling.

With `half`, the optimiser's weights are f32, products take bf16 operands and sum in f32, BERT's activations and
residual stream are bf16, and losses and decoding are f32. There is no autocast, which would run cuDNN's LSTM in fp16
and keep BERT's residuals in f32: the model holds bf16 copies of the weights that it multiplies.

Where PyTorch cannot do as we do, it gets the cheaper choice:

- A product's sum is rounded to bf16, and so are its bias and its weights' gradient. Only the logits of inference stay
  f32, since spans depend on their ties. cuBLAS may also round the partial sums of a long product.
- cuDNN takes and returns the LSTM's state in the operands' type.
- The scale and bias of the norms in BERT's blocks are bf16, as their input is. The statistics are f32.

The learning rate is constant, and the same for every weight.
"""

from benchmarks.pytorch.accelerated.inference import inference_job
from benchmarks.pytorch.accelerated.setup import setups
from benchmarks.pytorch.accelerated.training import training_job

__all__ = ["inference_job", "setups", "training_job"]
