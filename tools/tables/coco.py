"""The tables about generated examples, and about reliance on the arguments' names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tools.tables.parts import Row, gain_and_interval, markdown, mean_and_deviation, read


def coco_quality() -> str:
    reading = read("coco-reading")
    rows = []
    for generator, steps in reading["steps"].items():
        sample = [record for record in reading["records"] if f"-{generator}-" in record["id"]]
        counts = [steps["candidates"], steps["passed the check"], steps["kept"], len(sample)]
        counts += [sum(record[verdict] for record in sample) for verdict in ("grammatical", "carries_label")]
        rows.append([f"`{generator}`", *(f"{count:,}" for count in counts)])
    return markdown(["Generator", "Candidates", "Passed", "Kept", "Read", "Grammatical", "Right label"], rows)


def coco_speed() -> str:
    results = read("coco")
    rows = [
        [
            f"`{variant}`",
            f"{run['sentences']:,}",
            f"{run['candidates']:,}",
            f"{run['seconds']:.0f}",
            f"{run['peak_mb']}",
        ]
        for variant in ("coco", "coco_tail")
        for run in results[variant]
    ]
    return markdown(["Variant", "Sentences", "Candidates", "Seconds", "Peak MB"], rows)


def _by_name(systems: Sequence[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    return {system["name"]: system for system in systems}


def _macro_f1(system: Mapping[str, Any]) -> str:
    return mean_and_deviation(system["figures"]["macro_f1"])


def augmentation() -> str:
    tenth, webnlg, crossre = (read(f"augmentation-{name}") for name in ("tenth", "webnlg", "crossre"))
    settings = {
        "A tenth of SemEval": tenth,
        "WebNLG, for rare labels": webnlg,
        "WebNLG, with swapped names": webnlg["swapped_names"],
        "CrossRE, out of domain": crossre,
    }
    rows = []
    for title, results in settings.items():
        systems = _by_name(results["systems"])
        scores = [_macro_f1(systems[name]) for name in ("backbone", "duplicates", "recombine")]
        micro = (
            f"{systems[name]['figures']['micro_f1']['mean']:.1f}" for name in ("backbone", "duplicates", "recombine")
        )
        rows.append([title, *scores, gain_and_interval(systems["recombine"]["gain"]["macro_f1"]), ", ".join(micro)])
    return markdown(
        ["Macro-F1", "Alone", "`duplicates`", "`recombine`", "Gain over `duplicates`", "Their micro-F1"], rows
    )


def _verdicts(group: Sequence[Sequence[Any]]) -> list[str]:
    """The number of records that were read, and the percentages that were grammatical, rightly labelled, and both."""
    passed = zip(*((grammatical, right, grammatical and right) for _, grammatical, right in group), strict=True)
    return [str(len(group)), *(f"{100 * sum(column) / len(group):.0f}" for column in passed)]


def reading() -> str:
    groups = read("reading")["groups"]
    rows = [
        [f"{title}, {shown}", *_verdicts(groups[f"{setting}: {name}"])]
        for setting, title in (("tenth", "SemEval"), ("webnlg", "WebNLG"))
        for name, shown in (("recombine", "`recombine`"), ("originals", "original sentences"))
    ]
    changing = ("coco_tail", "new_context", "new_context with judges")
    rows += [[f"SemEval, `{name}`", *_verdicts(groups[f"tries: {name}"])] for name in changing]
    return markdown(["Records", "Read", "Grammatical, %", "Right label, %", "Both, %"], rows)


def generators() -> str:
    results, rows = read("generators"), list[Row]()
    for name, own in results["generators"].items():
        share = f"{100 * own['steps']['kept'] / own['steps']['examples']:.0f}"
        quality = [f"{own[key]:.0f}" if key in own else "" for key in ("changed", "perplexity", "source_perplexity")]
        rows.append([f"`{name}`", share, *quality, f"{own['seconds']:.0f}"])
    return markdown(["Generator", "Success, %", "Words changed, %", "Perplexity", "Its sources'", "Seconds"], rows)


def name_bias() -> str:
    corpora = [read(f"name-bias-{corpus}") for corpus in ("webnlg", "nyt24")]
    rows = []
    for same in zip(*(results["rows"] for results in corpora), strict=True):
        variant, tuned_on = same[0]["variant"], same[0]["tuned_on"].replace("_", " ")
        alphas = ", ".join(f"{row['values']['alpha']:g}" for row in same if "alpha" in row["values"])
        scores = [f"{row['scores'][split]['macro_f1']:.1f}" for row in same for split in ("test", "swapped_test")]
        if alphas or tuned_on == "dev":  # The other rules have nothing to tune where there is no negative label.
            rows.append([f"`{variant}`" + f", tuned on {tuned_on}" * bool(alphas), *scores, alphas])
    return markdown(["Macro-F1", "WebNLG", "Swapped", "NYT24", "Swapped", "Their alphas"], rows)


COCO_TABLES: dict[str, Callable[[], str]] = {
    "coco-quality": coco_quality,
    "coco-speed": coco_speed,
    "augmentation": augmentation,
    "reading": reading,
    "generators": generators,
    "name-bias": name_bias,
}
