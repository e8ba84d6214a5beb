"""Runs whose predictions are written by hand, so that nothing is trained."""

import numpy as np

from cfie_jax.batching.rows import rows_of
from cfie_jax.corpus.records import Record, Relation, spans_on_tokens
from cfie_jax.effects import Rule
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.model.trained import Model
from cfie_jax.reporting.run_report import report_page
from cfie_jax.reporting.scored import Scored
from cfie_jax.tasks import learn_vocabulary
from tests.builders import relation_config, tiny_config


def sentence(text, *spans, links=(), id="s"):
    """A parsed record. A span is (first token, end, label), and a link is (first span, second span, label)."""
    tokens = text.split()
    placed = [spans_on_tokens(text, tokens, [(*span, None)])[0] for span in spans]
    relations = [Relation(tuple(args), label) for *args, label in links]
    return Record(id, text, tokens, placed, relations=relations, heads=[0] * len(tokens))


class Run:
    """`predicted` has each rule's records. The first rule is the chosen one."""

    def __init__(self, task, train, gold, predicted, split="test", **settings):
        config = (relation_config if task == "re" else tiny_config)(task=task, **settings)
        vocabulary, rules = learn_vocabulary(train, config), {name: Rule(name) for name in predicted}
        self.model = model = Model(config, vocabulary, None, None, (), (), rules=rules, rule=next(iter(rules)))
        rows = {
            name: rows_of(records, vocabulary) if vocabulary.links else model.task.predictions_in(records, gold)
            for name, records in predicted.items()
        }
        found = {name: Candidates(own, np.full(len(own), 0.7), np.ones(len(own), bool)) for name, own in rows.items()}
        self.scored = Scored(split, gold, model.task.scorer(gold), rows)
        self.metrics = model.metrics_header(model.rule) | {split: model.reports(gold, self.scored.scorer, found)}
        self.report = self.metrics[split][model.rule]

    def page(self, **notes):
        log = [{"epoch": 1, "loss": 1.0, "dev": 50.0}]
        return report_page(self.metrics | {"best_epoch": 1} | notes, self.model.task, self.scored, {}, log).decode()
