"""Tiny encoders with random weights, saved as transformers saves them, and PyTorch's states as the oracle."""

import string

import numpy as np
import tokenizers
import torch
import transformers

from tests.builders import FILLERS

LIMIT = 16
"""Positions, the two special pieces included."""


def save_tiny_encoder(folder, kind, limit=LIMIT):
    if kind == "bert":
        letters = [*string.ascii_letters, *(f"##{letter}" for letter in string.ascii_letters)]
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "-", "Ada", *FILLERS[:-1], *letters]
        vocabulary = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
        tokenizer = transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False)
    else:
        pieces = [
            "<s>",
            "<pad>",
            "</s>",
            "<unk>",
            "<mask>",
            *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()),
            "Ġa",
        ]
        vocabulary = {piece: number for number, piece in enumerate(pieces)}
        tokenizer = transformers.RobertaTokenizer(vocab=vocabulary, merges=[("Ġ", "a")])
    sizes = {"hidden_size": 12, "intermediate_size": 20, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), max_position_embeddings=limit + 2 * (kind == "roberta"), **sizes
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForMaskedLM.from_config(config)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, float(name.endswith("LayerNorm.weight")), 0.4)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


class TorchEncoder:
    def __init__(self, folder):
        self.model = transformers.AutoModel.from_pretrained(folder).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)

    def word_states(self, words, layers=(-1,), masked=()):
        """The mean of each word's pieces. Of the half-overlapping windows, a piece is read in its most central."""
        tokenizer, config = self.tokenizer, self.model.config
        found = tokenizer(list(words), is_split_into_words=True, add_special_tokens=False)
        owners = np.array(found.word_ids())
        pieces = np.where(np.isin(owners, list(masked)), tokenizer.mask_token_id, found["input_ids"]).tolist()
        body = config.max_position_embeddings - (2 if config.model_type == "bert" else 4)
        windows = {}
        for start in range(0, max(1, len(pieces) - body + body // 2), body // 2):
            ids = [tokenizer.cls_token_id, *pieces[start : start + body], tokenizer.sep_token_id]
            with torch.no_grad():
                hidden = self.model(torch.tensor([ids]), output_hidden_states=True).hidden_states
            windows[start] = np.mean([hidden[layer][0, 1:-1].numpy() for layer in layers], axis=0)
        margin = (body - body // 2) // 2
        nearest = [max(start for start in windows if start <= max(0, at - margin)) for at in range(len(pieces))]
        states = np.array([windows[start][at - start] for at, start in enumerate(nearest)])
        return np.array([states[owners == word].mean(0) for word in range(len(words))])
