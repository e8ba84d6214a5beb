"""A pretrained encoder on disk: its files, its sizes and its tokenizer."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cfie_jax.pretrained.checkpoints import (
    INDEX,
    SMALL_FILES,
    WEIGHTS,
    open_weights,
    require_config,
    require_tokenizer_and_weights,
    weight_files,
)
from cfie_jax.pretrained.configs import open_with_transformers, read_config, refuse_decoder
from cfie_jax.pretrained.families import FAMILIES, Family
from cfie_jax.pretrained.hub import fetch_encoder, fetched_commit
from cfie_jax.pretrained.summaries import Summary, read_summary, write_summary
from cfie_jax.support.files import digest, file_digest
from cfie_jax.support.messages import CfieError, warn
from cfie_jax.syntax.parsing import readable

START = "\0start"
"""A placeholder for a first word. It has no pieces, and its vector is that of [CLS]."""
MAX_PIECES = 24
"""The encoder reads at most this many pieces of a word."""
REMEMBERED_WORDS = 200_000
_PROBES = (
    "The tokenizer's U.S. co-operation 3,141.5% a_b @x #Tag a.b/c?d=1 ... \u2026 \u201cq\u201d \u2014 Zo\xeb Zoe\u0308 "
    "STRA\xdfE \u0130z \ufb01n \uff21\uff42\uff11 \xbd x\xb2 \u2122 a\xa0b a\xadb a\u200bb a\u200db a\u200eb a\tb "
    "a\x07b \u2581x \u041c\u043e\u0439 \u03a3\u03bf\u03c2 \u0645\u0631\u062d\u0628\u0627 \u0939\u093f\u0902 "
    "\u0e19\u0e49\u0e33 \u6771\u4eac\uff0c\u304c\uff76 \ud55c\uad6d \U0001f600"
)
"""Words on which versions of a tokenizer tend to differ. Stored models would not open if one were changed."""


@dataclass(frozen=True)
class BertSpec:
    """An encoder's sizes and special piece ids. RoBERTa's positions start after its padding id."""

    pieces: int
    size: int
    inner_size: int
    layers: int
    heads: int
    positions: int
    first_position: int
    epsilon: float
    hidden_dropout: float
    attention_dropout: float
    cls: int
    sep: int
    mask: int
    has_segment: bool = True
    drops_attended: bool = True
    """Whether attention's output gets dropout, which DistilBERT's does not."""
    projected_from: int | None = None
    """The size of ELECTRA's embeddings, if it is not `size`."""
    rotary: tuple[tuple[float, int], ...] | None = None
    """For each layer of a ModernBERT: the theta of its rotary positions, and how far a piece sees on either side."""
    inner_dropout: float = 0.0

    @property
    def is_modern(self) -> bool:
        return self.rotary is not None

    @property
    def most_pieces(self) -> int:
        """How many pieces it reads at once, besides [CLS] and [SEP]."""
        return self.positions - self.first_position - 2

    @property
    def embedding_size(self) -> int:
        return self.projected_from or self.size

    def layer_numbers(self, layers: Sequence[int]) -> tuple[int, ...]:
        """Returns the layers of `model.bert_layers`, counted from 1. A negative one counts from the last."""
        if not layers or not all(1 <= abs(layer) <= self.layers for layer in layers):
            raise CfieError(f"model.bert_layers is {list(layers)}, and the encoder has layers 1 to {self.layers}.")
        return tuple(sorted({layer % (self.layers + 1) for layer in layers}))


@dataclass(frozen=True)
class Pretrained:
    folder: Path

    @cached_property
    def sha256(self) -> str:
        """A hash of the weights, the config and the tokenizer."""
        return digest(self.file_hashes)

    @cached_property
    def file_hashes(self) -> dict[str, str]:
        return {file.name: file_digest(file) for file in self.files()}

    @property
    def commit(self) -> str | None:
        """Its commit on the hub, if it was fetched from there."""
        return fetched_commit(self.folder)

    @cached_property
    def splitting(self) -> str:
        """A hash of how its tokenizer behaves, which the version of transformers decides as well as the files."""
        return self._summary.splitting if self._summary else digest(self._piece_ids(_PROBES.split(" ")))[:16]

    def files(self) -> list[Path]:
        weights = weight_files(self.folder)
        names = (*SMALL_FILES, *weights, *([] if weights == [WEIGHTS] else [INDEX]))
        return [self.folder / name for name in names if (self.folder / name).is_file()]

    @cached_property
    def config(self) -> Any:
        return read_config(self.folder, str(self.folder))

    @property
    def family(self) -> Family:
        return FAMILIES[(self._summary or self.config).model_type]

    @cached_property
    def spec(self) -> BertSpec:
        if self._summary:
            spec = BertSpec(**self._summary.spec)  # JSON has made lists of its tuples.
            return replace(spec, rotary=spec.rotary and tuple((theta, reach) for theta, reach in spec.rotary))
        config, tokenizer = self.config, self._tokenizer
        if None in (tokenizer.cls_token_id, tokenizer.sep_token_id):
            raise CfieError(f"The tokenizer in {self.folder} must have a cls_token and a sep_token.")
        # CamemBERT's tokenizer adds a special piece that its model has no row for. No text is split into those.
        used = {getattr(tokenizer, f"{role}_token_id") for role in ("cls", "sep", "mask", "unk")}
        spare = {piece for piece in set(tokenizer.all_special_ids) - used if piece >= config.vocab_size}
        if not config.vocab_size / 2 < len(tokenizer) - len(spare) <= config.vocab_size:
            raise CfieError(
                f"The tokenizer in {self.folder} has {len(tokenizer)} pieces and the model has {config.vocab_size}, "
                "so they do not belong together."
            )
        if is_suspect := getattr(tokenizer, "do_lower_case", False) and "The" in tokenizer.get_vocab():
            warn(f"The tokenizer in {self.folder} lower-cases, but its vocabulary is cased. Check do_lower_case.")
        spec = BertSpec(
            pieces=config.vocab_size,
            size=config.hidden_size,
            layers=config.num_hidden_layers,
            heads=config.num_attention_heads,
            positions=config.max_position_embeddings,
            cls=tokenizer.cls_token_id,
            sep=tokenizer.sep_token_id,
            mask=tokenizer.mask_token_id,
            **self.family.sizes(config),
        )
        if tokenizer.is_fast and not is_suspect:  # Without a summary, the warning comes every time.
            whole = tokenizer.backend_tokenizer.to_str()
            of_splitting = (tokenizer.unk_token_id, whole, list(self._special_pieces.items()), self.splitting)
            write_summary(self.folder, Summary(config.model_type, asdict(spec), *of_splitting))
        return spec

    def split(self, words: Sequence[str]) -> list[list[int]]:
        """Returns each word's piece ids, as tokenized after a space. A word with none gets the unknown piece."""
        known = self._known
        if len(known) > REMEMBERED_WORDS:
            known = vars(self)["_known"] = {}  # Another thread may still read the old one.
        if new := list(itertools.filterfalse(known.__contains__, words)):
            known.update(zip(new, self._split(new), strict=True))
        return list(map(known.__getitem__, words))

    @cached_property
    def _known(self) -> dict[str, list[int]]:
        return {}

    def _split(self, words: Sequence[str]) -> list[list[int]]:
        unknown = self._summary.unknown_piece if self._summary else self._tokenizer.unk_token_id
        special, split = self._special_pieces, []
        for word, pieces in zip(words, self._piece_ids(words), strict=True):
            if not special.keys().isdisjoint(pieces):
                pieces = [each for piece in pieces for each in special.get(piece, [piece])]
            split.append([] if word == START else pieces[:MAX_PIECES] or [unknown])
        return split

    def _piece_ids(self, words: Sequence[str]) -> list[list[int]]:
        texts = [f" {readable(word[: 20 * MAX_PIECES])}" for word in words]
        if self._summary:
            return [each.ids for each in self._bare_tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return self._tokenizer(texts, **options)["input_ids"]

    @cached_property
    def _special_pieces(self) -> dict[int, list[int]]:
        """Ordinary pieces that spell each special one. XLM-R's tokenizer finds `<s>` in a word, whatever it is told."""
        if self._summary:
            return dict(self._summary.special_pieces)
        tokenizer = self._tokenizer
        ids = [piece for piece in tokenizer.all_special_ids if piece != tokenizer.unk_token_id]
        parted = [f"{name[:1]} {name[1:]}" for name in tokenizer.convert_ids_to_tokens(ids)]
        return dict(zip(ids, self._piece_ids(parted), strict=True))

    def whole_words(self) -> list[str]:
        """Returns, for each piece id, the word that the piece spells alone, or "" if it is not a whole word."""
        count = min(len(self._tokenizer), self.spec.pieces)
        texts = [text.strip() for text in self._tokenizer.batch_decode([[piece] for piece in range(count)])]
        words = [
            text if text.isalpha() and pieces == [piece] else ""
            for piece, (text, pieces) in enumerate(zip(texts, self.split(texts), strict=True))
        ]
        return words + [""] * (self.spec.pieces - len(words))

    @cached_property
    def _tokenizer(self) -> Any:
        return open_with_transformers("AutoTokenizer", self.folder)

    @cached_property
    def _summary(self) -> Summary | None:
        return read_summary(self.folder)

    @cached_property
    def _bare_tokenizer(self) -> Any:
        """The summary's tokenizer, set up as transformers does for `split`."""
        import tokenizers

        assert self._summary is not None
        tokenizer = tokenizers.Tokenizer.from_str(self._summary.tokenizer)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True
        return tokenizer


def open_pretrained(name: str, allow_decoder: bool = False, key: str = "model.bert") -> Pretrained:
    """Opens the encoder in the folder `name`, or else the hub's of that name, which may end in `@revision`.

    `allow_decoder` is for a stored model, which may have learnt to use a decoder's weights in both directions.
    """

    def check_config(folder: Path, called: str) -> None:
        if read_summary(folder) is None:
            read_config(folder, called)
        if not allow_decoder:
            refuse_decoder(folder, called)

    return Pretrained(checkpoint_folder(name, key, check_config))


def checkpoint_folder(name: str, key: str, check_config: Callable[[Path, str], None]) -> Path:
    """Returns the folder of the model that the setting `key` names, once its files are all there."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*(@\w[\w./-]*)?", name):
            raise CfieError(f"{key} is {name!r}: neither a folder nor a name on the hub.")
        folder = fetch_encoder(name, check_config)
    files = {file.name for file in folder.iterdir() if file.is_file()}
    require_config(files, str(folder))
    check_config(folder, str(folder))
    require_tokenizer_and_weights(files, str(folder), folder)
    open_weights(folder)
    return folder
