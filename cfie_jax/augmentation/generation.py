"""Running a generator: proposing candidates on all cores, and then filtering them."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import joblib
import numpy as np

from cfie_jax.augmentation.baselines.attacks import RM_REP_CT, SEM_BA
from cfie_jax.augmentation.baselines.closs import CLOSS
from cfie_jax.augmentation.baselines.cosy import COSY
from cfie_jax.augmentation.coco.semco import SEMCO
from cfie_jax.augmentation.coco.synco import SYN_TED, SYNCO
from cfie_jax.augmentation.donors import NO_DONOR, choose_donors
from cfie_jax.augmentation.edits import Candidate, apply
from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.filters import filters_for
from cfie_jax.augmentation.generator import Generator, Job, Tools
from cfie_jax.augmentation.recombine.contexts import NEW_CONTEXT
from cfie_jax.augmentation.recombine.frames import NEW_FRAME
from cfie_jax.augmentation.recombine.names import NEW_NAMES
from cfie_jax.corpus.records import Record
from cfie_jax.support.files import digest
from cfie_jax.support.messages import progress
from cfie_jax.syntax.annotate import MAX_SENTENCE

GENERATORS = {
    "synco": SYNCO,
    "semco": SEMCO,
    "syn_ted": SYN_TED,
    "sem_ba": SEM_BA,
    "cosy": COSY,
    "rm_rep_ct": RM_REP_CT,
    "closs": CLOSS,
    "new_frame": NEW_FRAME,
    "new_names": NEW_NAMES,
    "new_context": NEW_CONTEXT,
}
"""The generators that run no network of their own."""
JOBS_PER_CHUNK = 1000
CHECKED_AT_ONCE = 8000

Parser = Callable[[Sequence[Record]], list[Record]]
Kept = tuple[Candidate, Record]


def sources_of(tools: Tools) -> Sequence[Example]:
    """Returns the examples to edit: all, or those of `coco.sample` sentences, the same for any generator and seed."""
    if not tools.config.sample:
        return tools.examples
    texts = set(sorted({example.record.text for example in tools.examples}, key=digest)[: tools.config.sample])
    return [example for example in tools.examples if example.record.text in texts]


def propose(generator: Generator, tools: Tools) -> tuple[list[Candidate], dict[str, int]]:
    """Returns the distinct candidates in their sources' order, and how many reached each of the generator's steps."""
    examples, sources = tools.examples, sources_of(tools)
    if generator.takes_donors:
        donors = choose_donors(examples, tools).tolist()
        jobs = [
            Job(source, [examples[number] for number in dict.fromkeys(donors[source.number]) if number != NO_DONOR])
            for source in sources
        ]
        chunks = [jobs[start : start + JOBS_PER_CHUNK] for start in range(0, len(jobs), JOBS_PER_CHUNK)]
        processes = min(tools.config.workers or joblib.cpu_count(), len(chunks))
        workers = joblib.Parallel(processes, return_as="generator", idle_worker_timeout=5, max_nbytes=None)
        results = workers(joblib.delayed(_run)(generator, chunk, _for_worker(tools, chunk)) for chunk in chunks)
    else:
        results = [_run(generator, [Job(source, ()) for source in sources], tools)]
    candidates: list[Candidate] = []
    counts: Counter[str] = Counter()
    for chunk_candidates, chunk_counts in results:
        candidates += chunk_candidates
        counts.update(chunk_counts)
    steps = {step: counts[step] for step in generator.steps}
    return candidates, {"examples": len(sources), **steps, "candidates": len(candidates)}


def _run(generator: Generator, jobs: Sequence[Job], tools: Tools) -> tuple[list[Candidate], Counter[str]]:
    counts: Counter[str] = Counter()
    lengths = {job.source.number: len(job.source.heads) for job in jobs}
    distinct: dict[tuple, Candidate] = {}
    for candidate in generator.propose(jobs, tools, counts):
        growth = sum(len(edit.words) - (edit.end - edit.start) for edit in candidate.edits)
        if growth <= 0 or lengths[candidate.source] + growth <= MAX_SENTENCE:
            wording = tuple((edit.start, edit.end, *(word.text for word in edit.words)) for edit in candidate.edits)
            distinct.setdefault((candidate.source, candidate.label, wording), candidate)
    return sorted(distinct.values(), key=_place), counts


def _place(candidate: Candidate) -> tuple[int, int]:
    return candidate.source, candidate.copy


def _for_worker(tools: Tools, jobs: Sequence[Job]) -> Tools:
    """Returns the tools to send to a worker: no models, and only the vectors of its jobs' words."""
    vectors = tools.vectors
    if vectors is not None:
        words = list({word for job in jobs for ex in (job.source, *job.donors) for word in ex.record.tokens})
        vectors = dataclasses.replace(vectors, rows=dict(zip(words, itertools.count())), table=vectors.lookup(words))
    return Tools(tools.config, tools.seed, vectors)


def as_record(candidate: Candidate, examples: Sequence[Example]) -> Record:
    record = candidate.record or apply(examples[candidate.source], candidate.edits, candidate.label)
    return dataclasses.replace(record, **candidate.columns or {})  # type: ignore[arg-type]


def generate(generator: Generator, tools: Tools, parse: Parser) -> tuple[list[Kept], dict[str, int]]:
    """Returns one random candidate that passes the filters for each source and copy, and the counts."""
    rng, kept = np.random.default_rng([tools.seed, 1]), []
    candidates, counts = propose(generator, tools)
    for _, group in itertools.groupby(
        _passing(generator, candidates, tools, parse, counts), lambda pair: _place(pair[0])
    ):
        choices = list(group)
        kept.append(choices[rng.integers(len(choices))])
    return kept, counts | {"kept": len(kept)}


def _passing(
    generator: Generator, candidates: Sequence[Candidate], tools: Tools, parse: Parser, counts: dict[str, int]
) -> Iterator[Kept]:
    """Yields the candidates that pass every filter, and adds to `counts` how many passed each."""
    filters = filters_for(generator, tools)
    counts.update(dict.fromkeys(filters, 0))
    with progress("checking", len(candidates), " candidates") as bar:
        for start in range(0, len(candidates), CHECKED_AT_ONCE):
            batch = candidates[start : start + CHECKED_AT_ONCE]
            records, size = [as_record(candidate, tools.examples) for candidate in batch], len(batch)
            records = parse(records) if generator.parses_again else records
            for name, test in filters.items():
                passed = test(batch, records, tools)
                batch, records = list(itertools.compress(batch, passed)), list(itertools.compress(records, passed))
                counts[name] += len(batch)
            yield from zip(batch, records, strict=True)
            bar.update(size)
