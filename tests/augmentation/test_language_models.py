"""Our GPT-2 against PyTorch's."""

import numpy as np
import pytest
import torch
import transformers

from cfie_jax import CfieError
from cfie_jax.augmentation.language_models import CausalLM
from cfie_jax.layers.gpt2 import gpt2_states
from cfie_jax.pretrained.gpt2 import Gpt2Checkpoint
from tests.encoders import LIMIT, change_config, save_tiny_gpt2


def pytorch_losses(name, texts, limit):
    model = transformers.GPT2LMHeadModel.from_pretrained(name).eval()
    tokenizer, losses = transformers.AutoTokenizer.from_pretrained(name), []
    for text in texts:
        losses.append([])
        for window in torch.tensor(tokenizer(text, split_special_tokens=True)["input_ids"], dtype=int).split(limit):
            with torch.no_grad():
                logits = model(torch.tensor([[tokenizer.eos_token_id, *window[:-1]]])).logits[0, : len(window)]
            losses[-1] += torch.nn.functional.cross_entropy(logits, window, reduction="none").tolist()
    return losses


def test_each_pieces_loss_equals_pytorchs(tmp_path):
    folder = save_tiny_gpt2(tmp_path, n_inner=24)
    texts = ["of the", "", "Zoë <|endoftext|> is near the old mill, far beyond the limit", "of the"]
    ours = CausalLM(Gpt2Checkpoint(str(folder)), half=False).losses(texts)
    assert len(ours[2]) > 2 * LIMIT
    for own, theirs in zip(ours, pytorch_losses(folder, texts, LIMIT), strict=True):
        np.testing.assert_allclose(own, theirs, atol=1e-4)


def test_changes_move_the_keys_and_values_as_in_pytorch(tmp_path):
    checkpoint, rng = Gpt2Checkpoint(str(save_tiny_gpt2(tmp_path))), np.random.default_rng(0)
    pieces, changes = rng.integers(200, size=(1, 5)), rng.normal(size=(2, 2, 1, 5, 16)).astype(np.float32)
    model = transformers.GPT2Model.from_pretrained(tmp_path).eval()
    for block, (keys, values) in zip(model.h, torch.tensor(changes), strict=True):
        added = torch.cat([0 * keys, keys, values], -1)
        block.attn.c_attn.register_forward_hook(lambda module, inputs, output, added=added: output + added)
    with torch.no_grad():
        theirs = model(torch.tensor([[checkpoint.spec.start, *pieces[0, :-1]]])).last_hidden_state
    ours = gpt2_states(checkpoint.spec, checkpoint.weights(), pieces, False, changes)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "openai-community/gpt2"])
def test_the_published_models_equal_pytorchs(name):
    texts = ["The bathtub was full of books, and extra space became paramount."]
    ours = CausalLM(Gpt2Checkpoint(name), half=False).losses(texts)
    np.testing.assert_allclose(ours, pytorch_losses(name, texts, 512), atol=1e-3)


def test_a_model_that_is_no_gpt2_is_refused(tiny_bert, tmp_path):
    with pytest.raises(CfieError, match=r"must be a GPT-2\. The model_type of .* is bert"):
        Gpt2Checkpoint(str(tiny_bert))
    with pytest.raises(CfieError, match="activation_function"):
        Gpt2Checkpoint(str(change_config(save_tiny_gpt2(tmp_path), activation_function="relu")))
    with pytest.raises(CfieError, match=r"coco\.language_model is .* neither a folder"):
        Gpt2Checkpoint(str(tmp_path / "absent"))
