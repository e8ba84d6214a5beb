"""What report.html advises, how large it gets, and how it behaves in a browser."""

import html
import re

import pytest

from cfie_jax.reporting import plots
from cfie_jax.reporting.label_errors import EXAMPLES
from cfie_jax.reporting.next_steps import largest_loss, needing_examples
from tests.browsing import browser as browser
from tests.browsing import opened
from tests.reporting.runs import Run, sentence

HOSTILE = "<img src=x onerror=alert(1)>\"'</script>{{7*7}}" + "W" * 150
TEXT = "<b>Ada</b> met </details><script>alert(1)</script> in " + "W" * 300


@pytest.fixture
def without_plots(monkeypatch):
    """They take most of a page's time."""
    for name in ("f1_by_frequency", "threshold_curve", "learning_curves"):
        monkeypatch.setattr(plots, name, lambda *_: b"")


def section(page, id):
    found = re.search(f'<section id="{id}">(.*?)</section>', page, re.DOTALL)
    return " ".join(html.unescape(re.sub("<.*?>", "", found[1])).split())


def finding(count, of=40):
    return [sentence("a b", *[(0, 1, "A")] * (at < count)) for at in range(of)]


@pytest.mark.parametrize(
    ("found", "split", "expected"),
    [
        ({"tail": 30, "plain": 10}, "test", "The rule tail beat the plain model Macro-F1: +45.7 ["),
        ({"tail": 10, "plain": 30}, "test", "The rule tail did worse than the plain model Macro-F1: -45.7 ["),
        (
            {"tail": 30, "plain": 30},
            "test",
            "Cannot tell whether tail beat the plain model Macro-F1: +0.0 [+0.0, +0.0]",
        ),
        ({"tail": 37, "plain": 30}, "test", "Cannot tell whether tail beat the plain model Macro-F1: +10.4 [+"),
        ({"tail": 30, "plain": 10}, "dev", "Cannot tell whether tail beat the plain model Macro-F1: +45.7 ["),
        ({"tail": 30}, "test", "Cannot tell whether tail beat the plain model The rule plain was not scored"),
        ({"plain": 30, "tail": 35}, "test", "The rule is the plain model"),
    ],
)
def test_whether_the_rule_beat_the_plain_model(without_plots, found, split, expected):
    run = Run("ner", finding(40), finding(40), {rule: finding(count) for rule, count in found.items()}, split)
    assert section(run.page(), "over-plain").startswith(expected)


def test_leaks_and_labels_that_are_new_or_not_held_out(without_plots):
    run = Run("ed", [*finding(40), sentence("a", (0, 1, "Rare"))], finding(40), {"plain": finding(40)})
    page = run.page(overlap={})
    assert section(page, "leaks").startswith("No leaks") and section(page, "label-notes").endswith("means: Rare")
    assert "Add examples of 1 label" in page
    assert re.search("cfie suggest --model RUN --input POOL .*train.start_from=RUN", section(page, "examples-needed"))
    page = run.page(overlap={"kept": {"train": 1200}}, label_notes={"new": ["Rare"], "absent_from_dev": ["A"]})
    assert "1,200 of train. The scores may be higher" in section(page, "leaks")
    assert "New in this run: Rare Not in dev: A" in section(page, "label-notes") and ">new</div>" in page
    assert "were removed" in section(run.page(overlap={"dropped": {"dev": 3}}), "leaks")
    assert "were removed" in section(run.page(start={"texts_known": True, "left_out": {"test": 2}}), "leaks")
    assert section(run.page(start={"texts_known": False, "left_out": {}}), "leaks").startswith("Cannot tell")


def test_rare_labels_that_fail_need_examples_first():
    rows = {"common": ("many", 90, 10), "good": ("few", 5, 90), "middling": ("medium", 9, 5), "unscored": ("few", 0, 0)}
    rows |= {"weak": ("few", 5, 40), "unknown": ("unseen", 2, 0), "unused": ("medium", 0, 0)}
    classes = {name: dict(zip(("group", "support", "f1"), row, strict=True), train=1) for name, row in rows.items()}
    assert needing_examples(classes) == ["unknown", "weak", "unscored", "middling"]


def test_events_have_their_arguments_and_their_triggers(without_plots):
    gold, said = ([sentence("Ada hit Bo", (1, 2, kind), (2, 3, "Thing"), links=[(0, 1, "Target")])] for kind in "AB")
    text = " ".join(re.sub("<.*?>", " ", Run("events", gold + said, gold, {"plain": said}).page()).split())
    arguments, triggers = text.split("Scores of triggers")
    assert "Wrong type, in record s" in arguments and "Gold Target of A : Bo Predicted Target of B : Bo" in arguments
    assert "Wrong label, in record s" in triggers and "Gold A : hit Predicted B : hit" in triggers


def test_the_page_is_bounded_with_many_labels_and_long_texts(without_plots):
    text = " ".join(["word"] * 200)
    gold = [sentence(text, *((at, at + 1, f"L{200 * n + at}") for at in range(200))) for n in range(10)]
    page = Run("ner", gold, gold, {"plain": [sentence(text)] * len(gold)}).page()
    assert page.count("<tr><td>L") == 2000 and page.count(", in record ") == EXAMPLES
    assert f"Of 2,000 labels with errors, these {EXAMPLES} have the most" in page and len(page) < 1_000_000


@pytest.mark.parametrize(("task", "width"), [("ner", 360), ("re", 1280), ("joint", 360)])
def test_the_page_in_a_browser(browser, tmp_path, task, width):
    def record(label, end=1):
        links = [] if task == "ner" else [(0, 1, label)]
        return sentence(TEXT, (0, end, label), (4, 5, "Place"), links=links, id=HOSTILE)

    train = [record("Common")] * 1100 + [record(HOSTILE)] * 9 + [record("Absent")] * 20
    gold = [record("Common")] * 10 + [record(HOSTILE)] * 3
    chosen = [record("Common")] * 11 + [record(HOSTILE, end=1 if task == "re" else 2), record(HOSTILE)]
    run = Run(task, train, gold, {"tail": chosen, "plain": [record("Common")] * 13})
    (path := tmp_path / "report.html").write_text(run.page(label_notes={"new": [HOSTILE]}))
    page, faults = opened(browser, path, width), []
    page.on("pageerror", lambda error: faults.append(error))
    assert page.locator("h2").first.inner_text() == "What to do next"
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 3)
    assert re.search(r"Few macro-F1\s1 label, 3 mentions", page.locator(".cards").first.inner_text())

    def order_by(heading):
        page.click(f"#labels button:text-is('{heading}')")
        return [name for name in page.locator("#labels tbody td:first-child").all_text_contents() if name != "Place"]

    assert order_by("Train") == [HOSTILE, "Absent", "Common"] == order_by("Train")[::-1]
    assert order_by("F1") == ["Absent", HOSTILE, "Common"] and order_by("Label") == [HOSTILE, "Absent", "Common"]

    page.locator("#labels td a").first.click()
    example = page.locator("#label-errors details[open] li", has_text="Wrong label")
    assert "<b>Ada</b> met </details><script>" in example.inner_text()
    assert example.locator(".gold.said").first.inner_text() == "<b>Ada</b>"
    assert page.locator("#span-label-errors, #strict-kinds").count() == (2 if task == "joint" else 0)

    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    boxes = page.locator("html, .label-errors")
    assert not any(boxes.evaluate_all("all => all.map(each => each.scrollWidth - each.clientWidth)")) and not faults
    page.close()


@pytest.mark.parametrize(
    ("kinds", "lost", "recall", "expected"),
    [
        ({"wrong_bounds": 93, "wrong_label": 20, "missed": 36}, {}, 50, ("bounds", 93, 149, None)),
        ({"wrong_bounds": 10, "wrong_label": 60, "missed": 30}, {}, 50, ("labels", 60, 100, None)),
        ({"wrong_bounds": 10, "missed": 90}, {}, 50, ("unfound", 90, 100, None)),
        ({"wrong_bounds": 10, "missed": 90}, {}, 80, ("threshold", 60, 100, 0.2)),
        ({"missed": 100}, {"gold": 200, "across_sentences": 70}, 50, ("across_sentences", 70, 100, None)),
        ({"missed": 0}, {}, 50, None),
    ],
)
def test_the_largest_loss_is_named(kinds, lost, recall, expected):
    report = {"errors": {"false_negatives": kinds}, "micro_f1": 50, "micro_recall": 50}
    assert (
        largest_loss(report | {"thresholds": {"0.20": {"micro_f1": recall, "micro_recall": recall}}}, lost) == expected
    )
