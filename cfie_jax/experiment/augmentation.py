"""The CoCo stage: from a training split and a trained backbone to counterfactuals.jsonl."""

import dataclasses
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from cfie_jax.augmentation.baselines.gan import COUNTERFACTUAL_GAN
from cfie_jax.augmentation.baselines.gyc import GYC
from cfie_jax.augmentation.edits import Candidate
from cfie_jax.augmentation.examples import Origin, examples_of
from cfie_jax.augmentation.generation import GENERATORS, as_record, generate
from cfie_jax.augmentation.generator import Tools
from cfie_jax.augmentation.language_models import CausalLM, MaskedLM
from cfie_jax.batching.pairing import Pairing
from cfie_jax.config.coco_schema import RECOMBINING
from cfie_jax.config.schema import Config
from cfie_jax.corpus.graphs import Graphs, edges_of, with_graphs
from cfie_jax.corpus.records import GRAPH, Record, from_tokens, is_generated
from cfie_jax.corpus.splits.overlap import without
from cfie_jax.devices import hosts
from cfie_jax.devices.hardware import options_for
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.devices.programs import platform_of
from cfie_jax.effects import RULES
from cfie_jax.experiment.identity import GENERATED, data_hashes
from cfie_jax.experiment.preparation import Corpus, finds_graphs
from cfie_jax.experiment.run_folder import (
    GENERATED_RECORDS,
    GENERATION_COUNTS,
    GENERATION_FORMAT,
    REVIEW_PAGE,
    RunFolder,
)
from cfie_jax.experiment.warm_start.starting import as_decided
from cfie_jax.inference.predictor import Predictor
from cfie_jax.inference.record_parser import RecordParser, open_parser
from cfie_jax.model.members import split_members
from cfie_jax.model.trained import Model
from cfie_jax.pretrained.encoders import open_pretrained
from cfie_jax.pretrained.gpt2 import Gpt2Checkpoint
from cfie_jax.pretrained.vectors import load_vectors
from cfie_jax.reporting.counterfactuals import review_page
from cfie_jax.support.messages import CfieError, inform, some, warn
from cfie_jax.syntax.annotate import annotate
from cfie_jax.syntax.needs import EVERYTHING

ALL_GENERATORS = GENERATORS | {"gyc": GYC, "counterfactual_gan": COUNTERFACTUAL_GAN}


class Generation:
    """The CoCo stage for one corpus. Creating it loads and checks all that it needs, apart from the backbone."""

    def __init__(self, corpus: Corpus, config: Config) -> None:
        self._config, coco, records = config, config.coco, corpus.splits["train"]
        can_go_without_tags = config.data.trees == "file" and set(coco.generators) <= set(RECOMBINING)
        self._parser = corpus.parser
        if any(record.pos is None for record in records) and not (can_go_without_tags or self._parser):
            records = annotate(records, config, "train", EVERYTHING)
        self._pairing = Pairing.learn(records, as_decided(config, corpus).data)
        self._given = {record.extra["generator"] for record in filter(is_generated, records)}
        graphs = hosts.from_leader(partial(_found_graphs, records, config)) if finds_graphs(config) else corpus.graphs
        records = _with_real_graphs(records, graphs, config)
        self._examples, self._origins = examples_of(records, self._pairing, config.data.negatives)
        half = options_for(config.hardware, platform_of(make_mesh())).half
        self._tools = Tools(
            coco,
            config.seed,
            vectors=(corpus.vectors or load_vectors(config.data)) if coco.needs_vectors else None,
            language_model=MaskedLM(open_pretrained(coco.masked_lm, key="coco.masked_lm"))
            if coco.needs_masked_lm
            else None,
            gpt2=CausalLM(Gpt2Checkpoint(coco.language_model), half) if coco.needs_gpt2 else None,
            examples=self._examples,
            negative=self._pairing.negative,
        )

    def run(self, backbone: Model | None, folder: RunFolder) -> dict[str, Any]:
        """Writes the generated records, their review page and their counts. Returns the counts."""
        coco, examples = self._config.coco, self._examples
        tools, generated = self._with_backbone(backbone) if backbone else self._tools, []
        steps: dict[str, dict[str, int]] = {}
        for name in coco.generators:
            generator = f"{name}_duplicate" if coco.duplicate else name
            if generator in self._given:  # Or the records that a reviewer struck out would come back.
                inform(f"The training data already has records from {generator}, so it makes no more.")
                continue
            inform(f"Generating with {name}")
            kept, steps[name] = generate(ALL_GENERATORS[name], tools, self._parse)
            for candidate, record in kept:
                if coco.duplicate:
                    candidate = Candidate(
                        candidate.source, None, examples[candidate.source].label, (), copy=candidate.copy
                    )
                    record = as_record(candidate, examples)
                generated.append(_with_provenance(generator, self._origins, candidate, record))
        counts = {
            "format": GENERATION_FORMAT,
            "backbone": backbone and backbone.weights_sha256(),
            "real_graphs": sum(GRAPH in example.record.extra for example in examples),
            "steps": steps,
        }
        folder.write_generated(generated)
        folder.write_files(lambda: {REVIEW_PAGE: review_page(generated, steps)})
        folder.write_json(GENERATION_COUNTS, counts)
        return counts

    def _with_backbone(self, backbone: Model) -> Tools:
        _check_backbone(backbone, self._pairing.arity, {example.label for example in self._examples})
        predictor = Predictor(backbone)
        members = split_members(backbone.weights)[1:] if self._config.coco.judges else []
        if len(members) != self._config.coco.judges:
            raise CfieError(
                f"coco.judges is {self._config.coco.judges}, and the backbone has {len(members)} members that left out "
                "a fold. It needs that train.cross_fit, and enough training records for so many folds."
            )
        judges = [Classifier(predictor.with_model(dataclasses.replace(backbone, weights=each))) for each in members]
        return dataclasses.replace(self._tools, backbone=Classifier(predictor), judges=judges)

    def _parse(self, edited: Sequence[Record]) -> list[Record]:
        """A corpus with trees of its own keeps the grafted ones: spaCy's would be of another scheme."""
        if self._config.data.trees == "file":
            return list(edited)
        return hosts.from_leader(partial(annotate, edited, self._config, "generated", EVERYTHING, parser=self._parser))


class Classifier:
    """A relation model as the generators use it: from records to each label's probability under the model's rule."""

    def __init__(self, predictor: Predictor) -> None:
        vocabulary = predictor.model.vocabulary
        self.labels, self._predictor = [vocabulary.negative, *vocabulary.labels], predictor

    def __call__(self, records: Sequence[Record]) -> np.ndarray:
        from scipy.special import softmax

        predictor, scores = self._predictor, np.zeros((len(records), len(self.labels)), np.float32)
        rule = predictor.model.rules[predictor.model.rule]
        if records:
            for block in predictor.blocks(predictor.encode(records, use_cache=False), RULES[rule.name].reads):
                scores[block.positions] = rule(block.logits, predictor.log_prior)
        if self.labels[0] is None:
            scores[:, 0] = -np.inf
        return softmax(scores, axis=1)


def _check_backbone(model: Model, arity: int, labels: Collection[str]) -> None:
    pairing = model.vocabulary.pairing
    if pairing is None or pairing.arity != arity:
        raise CfieError(f"The backbone must be a model for relations of {arity} arguments.")
    if unknown := sorted(set(labels).difference([pairing.negative], model.vocabulary.labels)):
        raise CfieError(f"The backbone does not know the label(s) {some(unknown)}. Give one trained on this corpus.")


def with_generated(corpus: Corpus, config: Config, folder: RunFolder) -> Corpus:
    """Returns the corpus with the folder's generated records in its training split.

    An edit may make a text that dev or test has, and such a record is left out. A benchmark's own overlap is kept.
    """
    if not (records := folder.read_generated()):
        warn(f"{folder}/{GENERATED_RECORDS} is empty, so the model is trained on the original data alone.")
    records = hosts.from_leader(
        partial(annotate, records, config, GENERATED_RECORDS, corpus.needs, parser=corpus.parser)
    )
    train, held = corpus.splits["train"], corpus.splits["dev"] + corpus.splits.get("test", [])
    kept = without(records, without(held, train) if config.data.is_benchmark else held, train)
    if len(kept) < len(records):
        inform(f"{len(records) - len(kept)} generated records repeat a text of dev or test. They are left out.")
    hashes = corpus.split_hashes | data_hashes({GENERATED: kept})
    return dataclasses.replace(corpus, splits=corpus.splits | {"train": train + kept}, split_hashes=hashes)


def _found_graphs(records: Sequence[Record], config: Config) -> Graphs:
    """Returns the graphs that the parser of `coco.graphs` finds for the records' sentences."""
    sentences = dict.fromkeys(tuple(each.tokens[start:end]) for each in records for start, end in each.sentences())
    parsed = RecordParser(open_parser(config, "coco.graphs", GRAPH))([from_tokens("", each) for each in sentences])
    return {tokens: sorted(edges_of(record)) for tokens, record in zip(sentences, parsed, strict=True)}


def _with_real_graphs(records: Sequence[Record], graphs: Graphs, config: Config) -> list[Record]:
    path = config.coco.graphs
    records = with_graphs(records, graphs)
    real = sum(GRAPH in record.extra for record in records)
    if path and not real:
        raise CfieError(f"No sentence of {path} has the same tokens as a training record, so coco.graphs is of no use.")
    if "semco" in config.coco.generators and real < len(records):
        inform(f"{len(records) - real} of {len(records)} records have no semantic graph, and get an approximation.")
    return records


def _with_provenance(generator: str, origins: Sequence[Origin], candidate: Candidate, record: Record) -> Record:
    """Adds what a reviewer needs to the record: its generator, its source, its donor and its edits."""
    source = origins[candidate.source]
    edits = [
        {
            "token_start": source.offset + edit.start,
            "token_end": source.offset + edit.end,
            "tokens": [word.text for word in edit.words],
        }
        for edit in candidate.edits
        if edit.words or edit.start < edit.end
    ]
    extra = {
        "generator": generator,
        "donor_id": None if candidate.donor is None else origins[candidate.donor].record.id,
        "source": source.record.to_json(),
        "source_args": list(source.args),
        "edits": edits,
    }
    name = f"{record.id}-{generator}-{candidate.source}" + (f"-{candidate.copy}" if candidate.copy else "")
    return dataclasses.replace(record, id=name, extra=record.extra | extra)
