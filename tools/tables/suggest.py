"""The tables on `cfie suggest`."""

from collections.abc import Callable

from tools.tables.parts import markdown, mean_and_deviation, over_seeds, read


def rounds() -> str:
    runs, keys = read("suggest-rounds")["runs"], ("rare_macro_f1", "macro_f1", "micro_f1")
    points = {"The start": ("suggest", 0), "`suggest`": ("suggest", -1)}
    points |= {"Highest entropy": ("uncertainty", -1), "Random": ("random", -1)}
    rows = [
        [title, *(mean_and_deviation(over_seeds([run[name][at][key] for run in runs])) for key in keys)]
        for title, (name, at) in points.items()
    ]
    return markdown(["Choice", "Rare macro-F1", "Macro-F1", "Micro-F1"], rows)


def measures() -> str:
    rare, terms, [errors] = (read(f"suggest-{name}")["runs"] for name in ("rare", "terms", "errors"))
    rows = {
        "`rare`: texts with a Few trigger, over chance, by seed": [f"{run['times_chance']:.1f}" for run in rare],
        "`terms`: mentions, over chance, in WNUT-17, SciERC and MAVEN": [
            f"{run['chosen']['mentions'] / run['random']['mentions']:.1f}" for run in terms
        ],
        "`terms`: marks that overlap a mention of their label": [f"{run['right']:.0%}" for run in terms],
        f"`errors`: precision at {', '.join(errors['precision'])} texts": [
            f"{share:.0%}" for share in errors["precision"].values()
        ],
    }
    return markdown(["Of 100 suggestions", ""], [[title, ", ".join(values)] for title, values in rows.items()])


SUGGEST_TABLES: dict[str, Callable[[], str]] = {"suggest-rounds": rounds, "suggest": measures}
