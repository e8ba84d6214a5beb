"""A model applied to parsed records: what training and the Python API share, for spans and relations alike."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from cfie_jax import hosts
from cfie_jax.batching.batches import make_batch, shape_for
from cfie_jax.batching.buckets import group_by_width
from cfie_jax.batching.encoding import Sentences
from cfie_jax.causal.inference import Runner
from cfie_jax.causal.probing import probe
from cfie_jax.corpus.records import Record
from cfie_jax.effects import COUNTERFACTUAL, Rule
from cfie_jax.evaluation import maven
from cfie_jax.evaluation.decoding import NO_SPANS, Block, Decoder, Spans
from cfie_jax.evaluation.predictions import with_predictions
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import apply_rules, logits_read_by
from cfie_jax.messages import some, warn
from cfie_jax.model.weights import BERT, Weights
from cfie_jax.model_folder import Model
from cfie_jax.tasks import task_of
from cfie_jax.word_states import FrozenEncoder

METRICS_FORMAT = 1


class Tagger:
    """Applies a model to records that are already parsed. Its `model` may be given other weights or rules."""

    def __init__(self, model: Model, mesh: Mesh) -> None:
        self.model = model
        self.architecture = model.architecture()
        config = model.config
        self.task = task_of(config, model.vocabulary, model.vectors, model.encoder)
        masking = dataclasses.replace(self.architecture, runs_frozen_bert=True)
        self._probe = jax.jit(partial(probe, masking))
        self._runner, self._masking_runner = (
            Runner(architecture, config.mask, model.widths, config.train.eval_batch_size, mesh)
            for architecture in (self.architecture, masking)
        )
        self._frozen = None
        if model.encoder and config.model.bert_frozen:
            self._frozen = FrozenEncoder(model.encoder, config.model.bert_layers, mesh)
        self._log_prior = model.vocabulary.log_prior(model.tags)

    def encode(self, records: Sequence[Record], use_cache: bool = True) -> Sentences:
        return self._with_states(self.task.encode(records), use_cache)

    def training_set(self, records: Sequence[Record]) -> tuple[Sentences, np.ndarray]:
        sentences, gold = self.task.training_set(records)
        return self._with_states(sentences, True), gold

    def _with_states(self, sentences: Sentences, use_cache: bool) -> Sentences:
        if self._frozen is None:
            return sentences
        return dataclasses.replace(sentences, states=self._frozen.states(sentences, use_cache))

    def blocks(self, sentences: Sentences, wanted: Collection[str]) -> Iterator[Block]:
        """The wanted logits of all sentences, on every host."""
        for block in self._own_blocks(sentences, wanted):
            yield from (each for each in hosts.gathered(block) if len(each.positions))

    def _own_blocks(self, sentences: Sentences, wanted: Collection[str]) -> Iterator[Block]:
        """This host's part. A frozen BERT runs again only to read words masked at its input."""
        if self._frozen and self.model.config.mask.site == "input" and COUNTERFACTUAL.intersection(wanted):
            return self._masking_runner.blocks(self._all_weights(), dataclasses.replace(sentences, states=None), wanted)
        return self._runner.blocks(self.model.weights, sentences.leanest(), wanted)

    def _all_weights(self) -> Weights:
        frozen = self._frozen.weights if self._frozen else {}
        return self.model.weights | {BERT + name: each for name, each in frozen.items()}

    def probe(self, sentence: Sentences, hidden: Collection[int], tags: Sequence[str]) -> np.ndarray:
        """Y for one sentence without some of its words, and without the columns `tags` of its Batch."""
        rows, [width] = np.zeros(1, int), group_by_width(sentence.sizes, self.model.widths)
        batch = make_batch(sentence, rows, shape_for(sentence, rows[None], width, 1))
        batch = batch._replace(**{name: np.zeros_like(batch.pos) for name in tags})
        words = np.isin(np.arange(batch.tokens.shape[1]), [*hidden])[None]
        return np.asarray(self._probe(self._all_weights(), sentence.lexicon.vectors, batch, words))[0]

    def scorer(self, records: Sequence[Record], name: str) -> Scorer:
        scorer = self.task.scorer(records)
        if scorer.unseen:
            warn(f"{name} has label(s) unseen in training, which count as missed: {some(scorer.unseen, 10)}.")
        return scorer

    def spans(self, sentences: Sentences, rules: Sequence[Rule]) -> dict[Rule, Spans]:
        """The spans of every rule, from one pass."""
        return self._applied(self._own_blocks(sentences, logits_read_by(rules)), rules)

    def predict(self, records: Sequence[Record], rule: Rule, use_cache: bool = True) -> list[Record]:
        return self.predict_with_spans(records, rule, [], use_cache)[0]

    def predict_with_spans(
        self, records: Sequence[Record], rule: Rule, others: Sequence[Rule], use_cache: bool = True
    ) -> tuple[list[Record], dict[Rule, Spans]]:
        """What `predict` gives for one rule and `spans` for some others, from one pass."""
        spans, scores = [NO_SPANS], []

        def decoded(block: Block) -> Block:
            if len(block.positions):
                decoder = Decoder(rule(block.logits, self._log_prior), block.lengths, self.model.tags)
                own = self.task.decode(decoder)
                spans.append(block.in_corpus(own))
                scores.extend(decoder.confidence(own))
            return block

        blocks = self._own_blocks(self.encode(records, use_cache), logits_read_by([rule, *others]))
        found = self._applied(map(decoded, blocks), others)
        every_span, every_score = zip(*hosts.gathered((np.concatenate(spans), scores)), strict=True)
        return self.task.with_predictions(records, np.concatenate(every_span), [*itertools.chain(*every_score)]), found

    def _applied(self, own: Iterable[Block], rules: Sequence[Rule]) -> dict[Rule, Spans]:
        """Each rule's spans in all hosts' blocks."""
        blocks = (each for each in own if len(each.positions))
        parts = hosts.gathered(apply_rules(blocks, rules, self.model.tags, self._log_prior))
        return {rule: np.concatenate([part[rule] for part in parts]) for rule in rules}

    def reports(self, records: Sequence[Record], scorer: Scorer, found: Mapping[Rule, Spans]) -> dict[str, Any]:
        """Each rule's scores, under its name."""
        reports = {rule.name: scorer.report(spans) for rule, spans in found.items()}
        for rule, spans in found.items() if maven.has_candidates(records) else ():
            predicted = with_predictions(records, spans, self.model.tags.labels)
            reports[rule.name]["official"] = maven.official_scores(records, predicted)
        return reports

    def metrics(self, rule: str, **splits: Mapping[str, Any]) -> dict[str, Any]:
        """The content of metrics.json, around the reports of some splits."""
        config = self.model.config
        _, few, many = self.model.vocabulary.groups(config.score)
        return {
            "format": METRICS_FORMAT,
            "task": config.task,
            "rule": rule,
            "rules": {name: each.values() for name, each in self.model.rules.items()},
            "tag_mode": config.data.tag_mode,
            "groups": {"few": few, "many": many, "count": config.score.count},
            **splits,
        }
