"""Tables name both a rule and its variant where the two collide, and fit the terminal."""

import itertools

import pytest

from cfie_jax.effects import RULES
from cfie_jax.reporting.comparison import TITLES, markdown, print_comparison
from cfie_jax.reporting.tables import print_scores
from tests.reporting.runs import Run, sentence

MEANS = {"mean_recall": 61.2, "macro_f1": 58.4, "types": 3}
REPORT = MEANS | {"few": MEANS, "medium": MEANS, "many": MEANS, "micro_precision": 70.1, "micro_f1": 71.9}
METRICS = {
    "task": "re",
    "rule": "logit_adjusted",
    "rules": {name: dict.fromkeys(rule.parameters, -1.25) for name, rule in RULES.items()},
}


@pytest.mark.parametrize("columns", [80, 100, 120])
def test_the_table_of_scores_fits_the_terminal(monkeypatch, capsys, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    print_scores("test", dict.fromkeys(RULES, REPORT | {"accuracy": 80.0}), METRICS)
    out = capsys.readouterr().out
    lines = out.splitlines()
    assert max(map(len, lines)) <= columns and "…" not in out
    assert out.count("61.2 58.4") == 4 * len(RULES) and "logit_adjusted *   61.2" in out
    above = {line.strip(): before.split()[0] for before, line in itertools.pairwise(lines) if "(variant" in line}
    assert above == {"(variant tde)": "tde_zero", "(variant cfie)": "tde"}
    assert ("offset -1.25" in out) == (columns >= 100)


def test_scores_of_format_1_which_has_no_task_are_printed(capsys):
    print_scores("test", {"plain": REPORT}, {"rule": "plain", "rules": {"plain": {}}, "tag_mode": "strict"})
    assert "plain *" in capsys.readouterr().out


def test_the_report_names_a_rules_variant():
    gold = [sentence("Ada knows Bo", (0, 1, "PER"), (2, 3, "PER"), links=[(0, 1, "knows")])]
    page = Run("re", gold, gold, dict.fromkeys(("tde", "tde_zero", "cfie"), gold)).page()
    for cell in ("tde_zero (variant tde)", "tde (variant cfie) *", "cfie"):
        assert f"<td>{cell}</td>" in page


def comparison_of(*systems):
    figures = {name: {"mean": 50.0, "spread": None} for name in (*TITLES, "domains.\x1b[2J.micro_f1")}
    rows = [
        {"name": name, "sample": sample, "tuned": [{"rule": rule} for rule in rules], "figures": figures}
        for name, rules, sample in systems
    ]
    return {"split": "test", "seeds": [0], "baseline": rows[0]["name"], "systems": rows}


@pytest.mark.parametrize(
    ("name", "rules", "sample", "shown"),
    [
        ("cfie", ["tde", "tde"], None, "cfie (rule tde)"),
        ("TDE", ["tde_zero"], 9, "TDE (rule tde_zero, sample of 9)"),
        ("tail", ["tail", "plain"], None, "tail (rule plain/tail)"),
        ("cfie", ["cfie"], None, "cfie"),
        ("bilstm", ["offset_only"], None, "bilstm"),
    ],
)
def test_a_system_named_like_another_rule_shows_its_own(capsys, name, rules, sample, shown):
    comparison = comparison_of((name, rules, sample))
    print_comparison(comparison)
    assert f" {shown}  " in capsys.readouterr().out and f"| {shown} |" in markdown(comparison)


def test_a_comparison_escapes_the_names_of_domains_and_systems(capsys):
    print_comparison(comparison_of(("a\x1b[31m", ["plain"], None)))
    out = capsys.readouterr().out
    assert "\x1b" not in out and r"\x1b[2J" in out and r"a\x1b[31m" in out
