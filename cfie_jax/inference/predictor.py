"""Running a model on a corpus under many rules at once, for training, tuning and scoring."""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jax.sharding import Mesh

from cfie_jax.batching.encoding import Sentences
from cfie_jax.corpus.records import Record
from cfie_jax.devices import hosts
from cfie_jax.devices.hardware import HardwareOptions, options_for, precision_of
from cfie_jax.devices.mesh import REPLICATED, enable_compile_cache, make_mesh, place
from cfie_jax.devices.programs import platform_of
from cfie_jax.effects import COUNTERFACTUAL, Rule, logits_read_by
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.inference.decoding.findings import CorpusDecoder, Findings
from cfie_jax.inference.decoding.numpy_viterbi import Block
from cfie_jax.inference.decoding.on_device import Capacity, DecodingPrograms, DeviceDecoder
from cfie_jax.inference.decoding.on_host import HostDecoder
from cfie_jax.inference.decoding.span_decoder import RankingPrograms, SpanDecoder
from cfie_jax.inference.runner import Loaded, Runner
from cfie_jax.inference.task_steps import steps_of
from cfie_jax.inference.word_states import WordEncoder
from cfie_jax.model.members import join_members, split_members
from cfie_jax.model.trained import Model
from cfie_jax.model.weights import Weights


@dataclass(frozen=True)
class Evaluator:
    """A corpus that is loaded once, to be decoded any number of times and with any weights."""

    runner: Runner
    loaded: Loaded
    decoder: CorpusDecoder

    def find(self, weights: Weights, rules: Sequence[Rule], confident: bool = False) -> Findings:
        wanted = logits_read_by(rules)
        self.runner.compile(self.loaded, wanted)  # First, so that the decoder's programs compile beside these.
        return self.decoder(self.runner.logits(weights, self.loaded, wanted), rules, confident)


class Predictor:
    """A model with its compiled programs. By default it uses all devices, and the options that the config chooses."""

    def __init__(self, model: Model, mesh: Mesh | None = None, hardware: HardwareOptions | None = None) -> None:
        enable_compile_cache()
        config, self._model, self.mesh = model.config, model, mesh or make_mesh()
        self.hardware = hardware or options_for(config.hardware, platform_of(self.mesh))
        self.architecture = dataclasses.replace(model.architecture(), hardware=self.hardware)
        self.masking_architecture = dataclasses.replace(self.architecture, bert_in_step=True)
        """For words that are masked at the input, where even a frozen BERT has to run again."""
        runner = steps_of(model.task).runner
        self._runner, self._feature_runner, self._masking_runner = (
            runner(architecture, config.mask, model.widths, config.train.eval_batch_size, self.mesh)
            for architecture in (self.architecture, self.architecture, self.masking_architecture)
        )
        self._frozen = None
        if model.encoder and config.model.bert_frozen:
            self._frozen = WordEncoder(model.encoder, config.model, self.mesh, self.hardware)
        self._frozen_weights = functools.cache(functools.partial(_placed_weights, self._frozen, self.mesh))
        self.log_prior = model.vocabulary.log_prior(model.tags)
        self._decoding = DecodingPrograms(model.tags, self.log_prior, self.mesh, self.hardware.unroll)
        self._ranking = RankingPrograms(model.vocabulary, self.mesh) if model.task.allows_overlap else None

    @property
    def model(self) -> Model:
        return self._model

    @property
    def precision(self) -> str:
        """What the matrix products multiply in on these devices, such as `bf16`."""
        return precision_of(self.hardware, self.model.config.model, platform_of(self.mesh))

    def with_model(self, model: Model) -> "Predictor":
        """Returns a predictor that shares these programs. The model may differ only in its seed and what it learnt."""
        other = copy.copy(self)
        other._model = model
        return other

    def predict(self, records: Sequence[Record], rule: Rule, threshold: float | None = None) -> list[Record]:
        """Returns annotated records with a rule's predictions, as a run scores them, from cached states."""
        with_runners_up = [] if threshold is None else [rule.name]
        candidates = self.candidates(self.encode(records), [rule], with_runners_up)[rule.name]
        return self.model.with_predictions(records, candidates.predictions(threshold))

    def candidates(
        self, sentences: Sentences, rules: Iterable[Rule], with_runners_up: Collection[str]
    ) -> dict[str, Candidates]:
        """Returns each rule's predictions with their scores, by its name, and for some rules also the runners-up."""
        found = self.uncalibrated(sentences, rules, with_runners_up)
        return {name: self.model.calibrated(name, candidates) for name, candidates in found.items()}

    def uncalibrated(
        self, sentences: Sentences, rules: Iterable[Rule], with_runners_up: Collection[str]
    ) -> dict[str, Candidates]:
        """As `candidates`, with the softmax confidences as scores."""
        task = self.model.task
        shifted = {
            rule.name: [rule, *(task.runners_up(rule) if rule.name in with_runners_up else ())] for rule in rules
        }
        findings = self.find(sentences, list(itertools.chain(*shifted.values())), confident=True)
        return {
            name: task.gather(map(findings.predictions, family))._replace(considered=findings.considered)
            for name, family in shifted.items()
        }

    def encode(self, records: Sequence[Record], use_cache: bool = True) -> Sentences:
        return self._with_states(self.model.task.encode(records), use_cache)

    def training_set(self, records: Sequence[Record]) -> tuple[Sentences, np.ndarray]:
        sentences, gold = self.model.task.training_set(records)
        return self._with_states(sentences, use_cache=True), gold

    def find(
        self, sentences: Sentences, rules: Sequence[Rule], scorer: Scorer | None = None, confident: bool = False
    ) -> Findings:
        """Returns what each of the rules predicts, from one forward pass."""
        wanted = logits_read_by(rules)
        return self.evaluator(sentences, wanted, scorer).find(self._weights_for(wanted), rules, confident)

    def evaluator(self, sentences: Sentences, wanted: Collection[str], scorer: Scorer | None = None) -> Evaluator:
        """Loads a corpus for passes that compute the `wanted` logits, and are scored against the scorer's gold."""
        runner, sentences = self._runner_for(sentences, wanted)
        loaded = runner.load(sentences)
        if self._ranking:
            return Evaluator(runner, loaded, SpanDecoder(self._ranking, sentences, scorer))
        if self.hardware.decodes_on_device:
            return Evaluator(runner, loaded, DeviceDecoder(self._decoding, sentences, loaded.plan, scorer))
        return Evaluator(runner, loaded, HostDecoder(sentences, self.model.tags, self.log_prior, scorer))

    def blocks(self, sentences: Sentences, wanted: Collection[str]) -> Iterator[Block]:
        """Yields the `wanted` logits of all sentences, on every host."""
        runner, sentences = self._runner_for(sentences, wanted)
        for local in runner.blocks(self._weights_for(wanted), sentences, wanted):
            yield from (block for block in hosts.all_gather(local) if len(block.positions))

    def precompile(self, corpora: Sequence[Sentences], scorer: Scorer, rules: Sequence[Rule]) -> None:
        """Starts to compile one set of programs for all these corpora and rules. `scorer` is the first corpus's."""
        wanted = logits_read_by(rules)
        if self._reruns_encoder(wanted):
            self._masking_runner.expect([dataclasses.replace(corpus, states=None) for corpus in corpora], wanted)
            wanted -= COUNTERFACTUAL
        self._runner.expect([corpus.without_unused_pieces() for corpus in corpora], wanted)
        for number, corpus in enumerate(corpora):
            loaded = self._runner.load(corpus.without_unused_pieces())
            self._runner.compile(loaded, wanted)
            if self._ranking or not self.hardware.decodes_on_device:
                continue
            decoder = DeviceDecoder(self._decoding, corpus, loaded.plan, scorer if number == 0 else None)
            if number == 0:
                self._decoding.shared = Capacity.of(rules, decoder.depth)
            decoder.compile(rules)

    def masking_weights(self) -> Weights:
        """Returns the weights of `masking_architecture`: the model's, and those of a frozen BERT."""
        return join_members([member | self._frozen_weights() for member in split_members(self.model.weights)])

    def _with_states(self, sentences: Sentences, use_cache: bool) -> Sentences:
        if self._frozen is None:
            return sentences
        return dataclasses.replace(sentences, states=self._frozen.states(sentences, use_cache))

    def _reruns_encoder(self, wanted: Collection[str]) -> bool:
        return bool(self._frozen and self.model.config.mask.site == "input" and COUNTERFACTUAL.intersection(wanted))

    def _runner_for(self, sentences: Sentences, wanted: Collection[str]) -> tuple[Runner, Sentences]:
        if self._reruns_encoder(wanted):
            return self._masking_runner, dataclasses.replace(sentences, states=None)
        # Features are also taken of the training set, whose shapes must not change the shared programs.
        return self._feature_runner if "features" in wanted else self._runner, sentences.without_unused_pieces()

    def _weights_for(self, wanted: Collection[str]) -> Weights:
        return self.masking_weights() if self._reruns_encoder(wanted) else self.model.weights


def _placed_weights(encoder: WordEncoder | None, mesh: Mesh) -> Weights:
    return {} if encoder is None else place(encoder.model_weights(), mesh, REPLICATED)
