"""Ordinary fine-tuning, written with transformers: the anchor for our accuracy on entities.

RoBERTa-base gets a linear head on each word's first piece, and is trained on BIO tags with AdamW. The rate falls
linearly from 5e-5, a batch has 16 sentences, and the last epoch is kept. Of overlapping spans it learns the longer.
"""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from cfie_jax.corpus.readers.tags import Dialect
from cfie_jax.corpus.records import Record, spans_on_tokens
from cfie_jax.devices.hardware import multiplies_bf16
from cfie_jax.pretrained.encoders import open_pretrained
from cfie_jax.support.messages import progress

ENCODER, RATE, BATCH = "FacebookAI/roberta-base", 5e-5, 16
_NO_LOSS = -100


def _tags(record: Record) -> list[str]:
    tags = ["O"] * len(record.tokens)
    for span in sorted(record.spans, key=lambda span: span.start - span.end):
        start, end = span.token_range
        if set(tags[start:end]) == {"O"}:
            tags[start:end] = [f"B-{span.label}"] + [f"I-{span.label}"] * (end - start - 1)
    return tags


class FineTuned:
    """A tagger, trained on records that have tokens: for 4 epochs, or for 8 on fewer than 1,000 sentences."""

    def __init__(self, train: Sequence[Record], seed: int, encoder: str = ENCODER) -> None:
        transformers.set_seed(seed)
        examples = [(each.tokens[a:b], _tags(each)[a:b]) for each in train for a, b in each.sentences()]
        self._tags = sorted({tag for _, tags in examples for tag in tags})
        folder = open_pretrained(encoder).folder
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
        self._model = transformers.AutoModelForTokenClassification.from_pretrained(folder, num_labels=len(self._tags))
        self._fit(examples, epochs=8 if len(examples) < 1000 else 4)

    def _fit(self, examples: Sequence[tuple[Sequence[str], list[str]]], epochs: int) -> None:
        steps = epochs * math.ceil(len(examples) / BATCH)
        optimiser = torch.optim.AdamW(self._model.parameters(), RATE, weight_decay=0, fused=True)
        schedule = transformers.get_linear_schedule_with_warmup(optimiser, 0, steps)
        self._model.train()
        with progress("fine-tuning", steps, " steps") as bar:
            for batch in (rows for _ in range(epochs) for rows in torch.randperm(len(examples)).split(BATCH)):
                words, tags = zip(*(examples[row] for row in batch), strict=True)
                inputs, firsts = self._encoded(words)
                labels = torch.full_like(inputs["input_ids"], _NO_LOSS)
                for row, own in enumerate(firsts):
                    for word, piece in own.items():
                        labels[row, piece] = self._tags.index(tags[row][word])
                self._run(**inputs, labels=labels).loss.backward()
                torch.nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()
                bar.update()
        self._model.eval()

    @torch.no_grad()
    def __call__(self, records: Sequence[Record]) -> list[Record]:
        """Returns the records with the predicted spans. A run of tags may open with I-, as for conlleval."""
        sentences = [each.tokens[a:b] for each in records for a, b in each.sentences()]
        tagged = itertools.chain(*(self._tagged(sentences[at : at + BATCH]) for at in range(0, len(sentences), BATCH)))
        dialect, predicted = Dialect(Counter(self._tags)), []
        for record in records:
            runs = [(start, run) for start, _ in record.sentences() for run, _, _ in dialect.runs(next(tagged))]
            found = [(start + first, start + end, label, None) for start, (first, end, label) in runs]
            spans = spans_on_tokens(record.text, record.tokens, found)
            predicted.append(dataclasses.replace(record, spans=spans, relations=()))
        return predicted

    def _tagged(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        inputs, firsts = self._encoded(sentences)
        best = self._run(**inputs).logits.argmax(-1).tolist()
        return [
            [self._tags[row[own[word]]] if word in own else "O" for word in range(len(words))]
            for words, own, row in zip(sentences, firsts, best, strict=True)
        ]

    def _encoded(self, sentences: Sequence[Sequence[str]]) -> tuple[Any, list[dict[int, int]]]:
        """Returns the model's inputs, and for each sentence the first piece of each word."""
        options = {"is_split_into_words": True, "truncation": True, "padding": True, "return_tensors": "pt"}
        inputs = self._tokenizer([list(words) for words in sentences], **options)
        pieces = (reversed(list(enumerate(inputs.word_ids(row)))) for row in range(len(sentences)))
        return inputs, [{word: piece for piece, word in own if word is not None} for own in pieces]

    def _run(self, **inputs: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=multiplies_bf16()):
            return self._model(**inputs)
