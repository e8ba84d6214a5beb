"""Several systems over several seeds: running what is missing, and gathering the figures into one result."""

import dataclasses
import itertools
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from etils import epath

from cfie_jax.config.loading import refuse_idle_in_file, resolve, with_variants
from cfie_jax.config.overrides import lacking, refuse_idle
from cfie_jax.config.schema import CompareConfig, Config
from cfie_jax.corpus.splits.loading import load_splits, sample
from cfie_jax.corpus.splits.seen_texts import TEST
from cfie_jax.devices import timings
from cfie_jax.devices.workers import run_in_workers
from cfie_jax.evaluation.scores import figure_in
from cfie_jax.experiment import pipeline
from cfie_jax.experiment.held_out import scored_parts
from cfie_jax.experiment.identity import data_hashes, training_config
from cfie_jax.experiment.preparation import Corpus, as_private_as_data
from cfie_jax.experiment.run_folder import RunFolder
from cfie_jax.experiment.warm_start.learnt_from import with_run
from cfie_jax.experiment.warm_start.starting import prepare_run, vocabulary_for
from cfie_jax.reporting.comparison import COMPARED, OWN_SCORES, POOLED, TITLES, domain_figures
from cfie_jax.reporting.notes import group_sizes, scope_notes
from cfie_jax.support.files import digest
from cfie_jax.support.messages import CfieError, inform, some, warn, without_repeats
from cfie_jax.tasks import task_of

FORMAT = 1
DRAWS = 2000

Run = tuple[Config, RunFolder]


@dataclass(frozen=True)
class System:
    name: str
    config: Config
    replaced: frozenset[str] = frozenset()
    """The keys for which the system has a value of its own, whatever the command says."""

    def folder(self, workdir: epath.Path, seed: int) -> RunFolder:
        return RunFolder(workdir / "systems" / re.sub(r"[^\w.=]+", "-", self.name).strip("-.").lower() / f"seed{seed}")

    def runs(self, workdir: epath.Path, seeds: Sequence[int]) -> list[Run]:
        config = dataclasses.replace(self.config, compare=CompareConfig())
        return [(dataclasses.replace(config, seed=seed), self.folder(workdir, seed)) for seed in seeds]


def parse_system(text: str, config: str, overrides: Mapping[str, str]) -> System:
    """Parses `[NAME:] VARIANT... KEY=VALUE...`. The variants apply first, then `overrides`, then the system's keys."""
    name, colon, rest = text.partition(": ")
    words = (rest if colon else text).split()
    keys = dict(word.split("=", 1) for word in words if "=" in word)
    if common := [key for key in keys if key in ("seed", "hardware", "score.test") or key.startswith("compare.")]:
        raise CfieError(f"In the system {name!r}: {common[0]} holds for all systems. Set it with --config.{common[0]}.")
    try:
        settings = _resolved(with_variants(config, [word for word in words if "=" not in word]), {**overrides, **keys})
        if named_rule := settings.rules.rule != "auto":  # The other rules would be tuned for nothing.
            rules = dataclasses.replace(settings.rules, tried=(settings.rules.rule,))
            settings = dataclasses.replace(settings, rules=rules)
        refuse_idle(keys, [settings])
    except CfieError as error:
        raise CfieError(f"In the system {name!r}: {error}") from error
    return System(name.strip(), settings, frozenset([*keys, "rules.tried"] if named_rule else keys))


def _resolved(config: str, overrides: Mapping[str, str]) -> Config:
    """Resolves a config. If that is refused, it tries without the overrides that matter only to other systems."""
    settings = resolve(config, overrides, runnable=False)
    try:
        return resolve(settings)
    except CfieError:
        return resolve(config, {key: value for key, value in overrides.items() if not lacking(key, settings)})


@without_repeats()
def compare(
    config: str, overrides: Mapping[str, str], workdir: epath.Path, workers: int = 0, share: tuple[int, int] = (0, 1)
) -> dict[str, Any] | None:
    """Runs each system of `compare.systems` for each seed, and returns the content of comparison.json.

    `share` is this host's number and the count of hosts. The result is None while others have runs to finish.
    """
    base = resolve(config, overrides, runnable=False)  # An override may make sense only after a system's variants.
    if base.task == "parser":
        raise CfieError("compare ranks systems that find spans or relations. Train each parser by itself.")
    if not base.compare.systems:
        raise CfieError("Name the systems, as in --config.compare.systems=bilstm,cfie, or a set: maven:subset,table.")
    systems = [parse_system(text, config, overrides) for text in base.compare.systems]
    for key in (key for key in overrides if not key.startswith("compare.")):
        refuse_idle([key], [system.config for system in systems if key not in system.replaced])
    refuse_idle_in_file(config, [system.config for system in systems])
    if any(system.config.data.folds and system.config.data.fold is None for system in systems):
        raise CfieError("compare takes one fold at a time. Choose it with --config.data.fold=0.")
    folders = [system.folder(workdir, 0) for system in systems]
    if alike := [system.name for system, folder in zip(systems, folders, strict=True) if folders.count(folder) > 1]:
        raise CfieError(f"These systems would share a folder: {some(alike)}. Name them apart, as in 'NAME: cfie'.")
    seeds = range(base.seed, base.seed + base.compare.seeds)
    for system in systems:  # A folder that holds another run is refused before hours are spent on the others.
        for settings, folder in system.runs(workdir, seeds):
            folder.check(settings, {})

    corpora = {system.name: Config(task=system.config.task, data=system.config.data) for system in systems}
    tested = {corpus for corpus in dict.fromkeys(corpora.values()) if "test" in load_splits(corpus)}
    has_test = {name: corpus in tested for name, corpus in corpora.items()}
    split = "test" if base.score.test and any(has_test.values()) else "dev"
    if split == "test" and (untested := [name for name, has in has_test.items() if not has]):
        raise CfieError(f"These systems have no labelled test split, and the others have: {some(untested)}.")

    if (workers or share[1] > 1) and not _run_share(systems, seeds, workdir, split, workers, share):
        return None

    rows: list[dict[str, Any]] = []
    scored_on, draws = [], []
    for system in systems:
        splits = load_splits(system.config)
        runs = system.runs(workdir, seeds)
        with as_private_as_data(system.config, workdir):
            corpus = prepare_run(splits, runs[0][1].as_begun(system.config), runs[0][1].began_earlier())
        hashes = data_hashes(splits) | corpus.hashes()
        for settings, folder in runs:
            folder.check(settings, hashes)
        _run_in_turn(workdir, _unfinished(runs, split))
        row = _row(system, [folder.read_metrics() for _, folder in runs], split)
        rows.append(row)
        texts = digest([record.text for record in corpus.splits[split]])  # A start model's may have left.
        scored_on.append((hashes[split], texts, system.config.score.sample))
        if scored_on[-1] != scored_on[0]:
            warn(f"{system.name} is scored on other sentences than {systems[0].name}, so no gain is given.")
        elif split == "test":
            draws.append(_resampled(system, corpus, runs))
            if len(draws) > 1:
                shared = row["figures"].keys() & rows[0]["figures"].keys()
                names = [name for name in (*COMPARED, *OWN_SCORES, *domain_figures(row)) if name in shared]
                row["gain"] = {name: _gain(row, rows[0], name, draws[-1][name] - draws[0][name]) for name in names}
    return {"format": FORMAT, "split": split, "seeds": list(seeds), "baseline": systems[0].name, "systems": rows}


def _run_share(
    systems: Sequence[System],
    seeds: Sequence[int],
    workdir: epath.Path,
    split: str,
    workers: int,
    share: tuple[int, int],
) -> bool:
    """Does this host's runs, and returns whether all hosts' are done."""
    every_run = [run for system in systems for run in system.runs(workdir, seeds)]
    local = _unfinished([run for job in _jobs(every_run, share[1])[share[0] :: share[1]] for run in job], split)
    run_in_workers(partial(_run_in_turn, workdir), _jobs(local, workers or 1), workers or 1)
    if left := len(_unfinished(every_run, split)):
        inform(f"{left} run(s) are left to other hosts. The last to finish writes the table, if all share {workdir}.")
    return not left


def _jobs(runs: Sequence[Run], takers: int) -> list[list[Run]]:
    """Groups the runs that share a trained model, and a model's seeds too if that leaves each taker two jobs."""
    configs = [training_config(config) for config, _ in runs]
    seedless = [dataclasses.replace(config, seed=0) for config in configs]
    jobs: dict[Config, list[Run]] = {}
    for key, run in zip(seedless if len(set(seedless)) >= 2 * takers else configs, runs, strict=True):
        jobs.setdefault(key, []).append(run)
    return list(jobs.values())


@without_repeats()
def _run_in_turn(workdir: epath.Path, runs: Sequence[Run]) -> None:
    """Does the runs, with as many seeds of a system at once as the hardware takes."""
    for system, grouped in itertools.groupby(runs, lambda run: run[1].path.parent.name):
        seeds = list(grouped)
        count = pipeline.seeds_at_once(seeds[0][0])
        for start in range(0, len(seeds), count):
            together = dict(seeds[start : start + count])
            inform(f"Running {system}, seed {', '.join(str(config.seed) for config in together)}")
            pipeline.run(together, RunFolder(workdir / "trained"))
            inform(timings.summary(seeds[start][1].path))
            jax.clear_caches()


def _unfinished(runs: Sequence[Run], split: str) -> list[Run]:
    return [(config, folder) for config, folder in runs if split not in folder.read_metrics()]


def over_seeds(values: Sequence[Any]) -> dict[str, Any]:
    """Returns a figure as comparison.json has it. If any seed's value is None, so are the mean and the spread."""
    if None in values:
        return {"mean": None, "spread": None, "seeds": values}
    return {
        "mean": round(statistics.mean(values), 2),
        "spread": round(statistics.stdev(values), 2) if len(values) > 1 else None,
        "seeds": [round(each, 2) for each in values],
    }


def _row(system: System, runs: Sequence[Mapping[str, Any]], split: str) -> dict[str, Any]:
    def figure(name: str) -> dict[str, Any]:
        return over_seeds([figure_in(run[split][run["rule"]], name) for run in runs])

    report = runs[0][split][runs[0]["rule"]]
    of_pairs = "accuracy" in report
    extra = [name for name in OWN_SCORES if of_pairs and name.partition(".")[0] in report][:1]
    extra += [f"domains.{name}.micro_f1" for name in report.get("domains", ()) if system.config.data.test_domains]
    extra += POOLED if system.config.score.pooled else ()
    generated = {"generated": [run["generated"] for run in runs]} if "generated" in runs[0] else {}
    return generated | {
        "name": system.name,
        "notes": scope_notes(runs[0], report),
        "sizes": group_sizes(report),
        "sample": system.config.score.sample or None,
        "tuned": [{"rule": run["rule"], **run["rules"][run["rule"]], "stage": run.get("second_stage")} for run in runs],
        "figures": {name: figure(name) for name in (*TITLES, *extra)},
    }


def _resampled(system: System, corpus: Corpus, runs: Sequence[Run]) -> dict[str, np.ndarray]:
    """Returns each figure on each bootstrap draw of the test sentences, as the mean over the seeds."""
    task = task_of(system.config, vocabulary_for(corpus, system.config))
    scored = partial(scored_parts, seen=with_run(corpus.seen, corpus.splits, None), config=system.config)
    gold = scored(sample(corpus.splits["test"], system.config.score.sample), itertools.repeat(TEST))
    scorer, by_seed = task.scorer(gold), []
    for config, folder in runs:
        predicted = task.predictions_in(scored(folder.read_predictions("test", config), itertools.repeat(TEST)), gold)
        by_seed.append(scorer.resampled(predicted, DRAWS) | scorer.resampled_domains(predicted, DRAWS))
    return {name: np.mean([each[name] for each in by_seed], axis=0) for name in by_seed[0]}


def _gain(row: Mapping[str, Any], baseline: Mapping[str, Any], name: str, differences: np.ndarray) -> dict | None:
    """Returns the difference of the means, and the middle 95% of the draws' differences."""
    ours, theirs = row["figures"][name]["mean"], baseline["figures"][name]["mean"]
    if ours is None or theirs is None:
        return None
    low, high = np.percentile(differences, [2.5, 97.5]).round(2).tolist()
    return {"mean": round(ours - theirs, 2), "low": low, "high": high}
