"""Tiny encoders with random weights, saved as transformers saves them, and PyTorch's states as the oracle."""

import json
import string

import numpy as np
import tokenizers
import torch
import transformers

from tests.builders import FILLERS

LIMIT = 16
"""Positions, the two special pieces included."""
SIZES = {"hidden_size": 12, "intermediate_size": 20, "num_hidden_layers": 3, "num_attention_heads": 2}
ROLES = ("pad", "bos", "eos", "cls", "sep")
OWN_SETTINGS = {
    "distilbert": {"hidden_dim": 20},
    "electra": {"embedding_size": 8},
    "modernbert": {"local_attention": 6, "global_attn_every_n_layers": 2, "local_rope_theta": 30.0},
}


def tiny_tokenizer(kind):
    if kind in ("bert", "distilbert", "electra"):
        letters = [*string.ascii_letters, *(f"##{letter}" for letter in string.ascii_letters)]
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "-", "Ada", *FILLERS[:-1], *letters]
        vocabulary = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
        return transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False)
    if kind == "camembert":  # As the published one, it has <unk> twice, and gets <unk>NOTUSED added at its end.
        special = ["<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>", "<unk>", "<s>", "</s>"]
        pieces = [*special, "▁", "▁a", "▁of", "▁Ada", *string.ascii_letters, "<mask>"]
        return transformers.CamembertTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    words = "a" if kind == "roberta" else "abcdefgh"
    vocabulary = {piece: number for number, piece in enumerate([*pieces, *(f"Ġ{word}" for word in words)])}
    return transformers.RobertaTokenizer(vocab=vocabulary, merges=[("Ġ", word) for word in words])


def save_tiny_encoder(folder, kind, limit=LIMIT, shard_size="1GB", **settings):
    tokenizer = tiny_tokenizer(kind)
    if kind == "modernbert":
        settings |= {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ROLES}
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=tokenizer.mask_token_id + 1 if kind == "camembert" else len(tokenizer),
        max_position_embeddings=limit + unused_positions(kind),
        **SIZES | OWN_SETTINGS.get(kind, {}) | settings,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForMaskedLM.from_config(config)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, float(name.lower().endswith("norm.weight")), 0.4)
    model.save_pretrained(folder, max_shard_size=shard_size)
    tokenizer.save_pretrained(folder)
    return folder


def save_tiny_gpt2(folder, size=16, **settings):
    """Its pieces are single bytes, and each filler word with the space before it."""
    words = [f"Ġ{word}" for word in FILLERS[:-1]]
    merges = list(dict.fromkeys((word[:at], word[at]) for word in words for at in range(1, len(word))))
    pieces = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges), "<|endoftext|>"]
    tokenizer = transformers.GPT2Tokenizer(vocab={piece: number for number, piece in enumerate(pieces)}, merges=merges)
    sizes = {"n_embd": size, "n_layer": 2, "n_head": 2, "n_positions": LIMIT, "vocab_size": len(pieces)}
    config = transformers.GPT2Config(bos_token_id=len(pieces) - 1, eos_token_id=len(pieces) - 1, **sizes | settings)
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(config)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, float("ln_" in name and name.endswith("weight")), 0.2)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def unused_positions(kind):
    return 2 if kind in ("roberta", "xlm-roberta", "camembert") else 0


def change_config(folder, without=(), **settings):
    config = json.loads((folder / "config.json").read_text())
    kept = {key: value for key, value in config.items() if key not in without}
    (folder / "config.json").write_text(json.dumps(kept | settings))
    return folder


class TorchEncoder:
    def __init__(self, folder):
        self.model = transformers.AutoModel.from_pretrained(folder).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)

    def word_states(self, words, layers=(-1,), masked=()):
        """The mean of each word's pieces. Of the half-overlapping windows, a piece is read in its most central."""
        tokenizer, config = self.tokenizer, self.model.config
        if config.model_type == "modernbert":  # Its tokenizer ignores add_prefix_space.
            words = [f" {word}" for word in words]
        found = tokenizer(list(words), is_split_into_words=True, add_special_tokens=False)
        owners = np.array(found.word_ids())
        pieces = np.where(np.isin(owners, list(masked)), tokenizer.mask_token_id, found["input_ids"]).tolist()
        body = config.max_position_embeddings - 2 - unused_positions(config.model_type)
        windows = {}
        for start in range(0, max(1, len(pieces) - body + body // 2), body // 2):
            ids = [tokenizer.cls_token_id, *pieces[start : start + body], tokenizer.sep_token_id]
            with torch.no_grad():
                outputs = self.model(torch.tensor([ids]), output_hidden_states=True)
                normed = map(getattr(self.model, "final_norm", torch.nn.Identity()), outputs.hidden_states[:-1])
                hidden = [*normed, outputs.last_hidden_state]
            windows[start] = np.mean([hidden[layer][0, 1:-1].numpy() for layer in layers], axis=0)
        margin = (body - body // 2) // 2
        nearest = [max(start for start in windows if start <= max(0, at - margin)) for at in range(len(pieces))]
        states = np.array([windows[start][at - start] for at, start in enumerate(nearest)])
        return np.array([states[owners == word].mean(0) for word in range(len(words))])
