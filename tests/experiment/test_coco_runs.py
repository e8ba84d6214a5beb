"""The CoCo stage from the command line, and training on what it writes."""

import dataclasses
import json
import shutil
import sys

import numpy as np
import pytest
import torch
import transformers

import cfie_jax
from cfie_jax import CfieError, Relation
from cfie_jax.augmentation.language_models import MaskedLM
from cfie_jax.config.loading import resolve
from cfie_jax.config.schema import DataConfig
from cfie_jax.corpus.records import write_records
from cfie_jax.main import main
from cfie_jax.pretrained.encoders import open_pretrained
from cfie_jax.tasks import learn_vocabulary
from tests.builders import FILLERS, TINY, relation_config, relation_records, write_relation_corpus
from tests.encoders import save_tiny_encoder, save_tiny_gpt2

pytestmark = pytest.mark.xdist_group("coco")


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    data = write_relation_corpus(tmp_path_factory.mktemp("data"))
    rows = np.abs(np.random.default_rng(0).normal(size=(len(FILLERS), 4)))
    (data / "vectors").write_text("".join(f"{w} {' '.join(map(str, r))}\n" for w, r in zip(FILLERS, rows, strict=True)))
    settings = {
        key: value for key, value in TINY.items() if key not in ("model.heads", "model.word_size", "model.encoder_size")
    }
    settings |= {"data.dir": data, "data.vectors": data / "vectors", "model.readout_size": 9, "train.epochs": 5}
    settings |= {"model.encoder": "words", "coco.tdt": 1, "coco.fst": 0, "coco.sst": 0, "train.learning_rate": 0.02}
    return [f"--config.{key}={value}" for key, value in settings.items()]


def without_thresholds(flags):
    return [word for word in flags if not word.startswith("--config.coco.")]


@pytest.fixture(scope="module")
def stage(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stage")
    assert main(["augment", "--config", "re:cgcn", "--workdir", str(folder), *flags]) == 0
    return folder


def lines(folder):
    return [json.loads(line) for line in (folder / "counterfactuals.jsonl").read_text().splitlines()]


def test_augment_trains_a_backbone_and_writes_records_counts_and_a_page(stage):
    records, steps = lines(stage), json.loads((stage / "counterfactuals.json").read_text())["steps"]
    assert "test" not in json.loads((stage / "backbone/metrics.json").read_text()) and not (stage / "model").exists()
    assert len(records) == steps["synco"]["kept"] + steps["semco"]["kept"] > 0
    train = {each.id: each for each in relation_records([5 + i % 4 for i in range(64)])}
    backbone = cfie_jax.load(stage / "backbone")
    predicted = backbone(cfie_jax.read(stage / "counterfactuals.jsonl", "re"))
    for record, found in zip(records, predicted, strict=True):
        source, label = record["source"], record["relations"][0]["label"]
        assert source == train[source["id"]].to_json() and label == train[record["donor_id"]].relations[0].label
        assert source["relations"][0]["label"] not in (label, found.relations[0].label)
    page = (stage / "counterfactuals.html").read_text()
    assert page.count("<tr>") == len(records) + 1 and f"<ins>{records[0]['edits'][0]['tokens'][0]}</ins>" in page


def test_a_given_model_gives_the_same_records_and_another_is_refused(stage, flags, tmp_path, capsys):
    command = ["augment", "--config", "re:cgcn,coco", *flags, "--config.coco.workers=1"]
    assert main([*command, "--workdir", str(tmp_path), "--model", str(stage / "backbone")]) == 0
    assert lines(tmp_path) == lines(stage) and "passed the check" in capsys.readouterr().out
    counts = json.loads((tmp_path / "counterfactuals.json").read_text())
    (tmp_path / "counterfactuals.json").write_text(json.dumps(counts | {"backbone": "another"}))
    assert main([*command, "--workdir", str(tmp_path), "--model", str(stage / "backbone")]) == 2
    assert "another model" in capsys.readouterr().err


def test_training_takes_the_reviewed_file_and_then_holds_to_it(stage, flags, tmp_path, capsys):
    folder = shutil.copytree(stage, tmp_path / "run")
    kept = [each for each in lines(folder) if each["relations"][0]["label"] != "no_relation"][:3]
    (folder / "counterfactuals.jsonl").write_text("".join(json.dumps(each) + "\n" for each in kept))
    command = ["--config", "re:cgcn,coco", "--workdir", str(folder), *flags]
    assert main(command) == 0
    ours, plain = (
        json.loads((each / "model/model.json").read_text())["vocabulary"] for each in (folder, stage / "backbone")
    )
    assert sum(ours["mentions"]) == sum(plain["mentions"]) + len(kept) > sum(plain["mentions"])
    assert ours["annotated"] == plain["mentions"]
    (folder / "counterfactuals.jsonl").write_text("")
    assert main(command) == 2 and "the generated data differs" in capsys.readouterr().err


def test_compare_shares_the_backbone_and_the_control_has_as_many_copies(flags, tmp_path):
    systems = "--config.compare.systems=cgcn,cgcn coco,cgcn coco duplicates"
    assert (
        main(["compare", "--config", "re", "--workdir", str(tmp_path), *flags, systems, "--config.compare.seeds=1"])
        == 0
    )
    coco, copies = (lines(tmp_path / "systems" / name / "seed0") for name in ("cgcn-coco", "cgcn-coco-duplicates"))
    assert len(coco) == len(copies) > 0 and len(list((tmp_path / "trained").iterdir())) == 3
    assert all(each[key] == each["source"][key] for each in copies for key in ("tokens", "relations"))
    assert "micro_f1" in json.loads((tmp_path / "comparison.json").read_text())["systems"][1]["gain"]


def test_compare_scores_each_domain_that_training_lacks(flags, tmp_path):
    for seed, name in enumerate(("news-train", "news-dev", "ai-test", "music-test")):
        write_records(tmp_path / f"{name}.jsonl", relation_records([6] * 24, seed))
    command = [
        "compare",
        "--config",
        "re:cgcn",
        "--workdir",
        str(tmp_path / "run"),
        *without_thresholds(flags),
        f"--config.data.dir={tmp_path}",
    ]
    settings = {"data.train_domains": "news", "data.test_domains": "ai,music", "compare.seeds": 1}
    settings["compare.systems"] = "cgcn,logit_adjusted"
    assert main([*command, *(f"--config.{key}={value}" for key, value in settings.items())]) == 0
    gain = json.loads((tmp_path / "run/comparison.json").read_text())["systems"][1]["gain"]["domains.music.micro_f1"]
    assert (
        gain["low"] <= gain["mean"] <= gain["high"]
        and "ai micro F1 gain" in (tmp_path / "run/comparison.md").read_text()
    )


def test_the_rivals_run_on_our_language_models(stage, flags, tiny_bert, tmp_path, tmp_path_factory):
    command = ["augment", "--config", "re:cgcn", "--workdir", str(tmp_path), "--model", str(stage / "backbone")]
    command += without_thresholds(flags)
    settings = {"generators": "sem_ba,rm_rep_ct,cosy,closs,gyc", "masked_lm": tiny_bert, "mover_score": 0}
    settings |= {"language_model": save_tiny_gpt2(tmp_path_factory.mktemp("gpt2")), "sample": 56, "max_perplexity": 99}
    assert main([*command, *(f"--config.coco.{key}={value}" for key, value in settings.items())]) == 0
    records = lines(tmp_path)
    assert {each["generator"] for each in records} >= {"rm_rep_ct", "cosy", "closs", "gyc"}
    assert len({each["source"]["text"] for each in records}) == 56
    for each in records:
        same = [each[key] == each["source"][key] for key in ("tokens", "relations")]
        assert same == [each["generator"] == "cosy"] * 2


def light(flags):
    return [
        "--config",
        "re:light,recombine",
        *without_thresholds(flags),
        "--config.train.cross_fit=2",
        "--config.mask.scope=none",
    ]


@pytest.fixture(scope="module")
def recombined(flags, tmp_path_factory):
    """A run with `recombine`, without spaCy. It was first stopped after generating, under another batch size."""
    folder = tmp_path_factory.mktemp("recombined")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "spacy", None)
        assert main(["augment", *light(flags), "--config.train.batch_size=512", "--workdir", str(folder)]) == 0
        assert main([*light(flags), "--workdir", str(folder)]) == 0
    return folder


def test_recombining_needs_no_backbone_and_keeps_the_labels(recombined):
    records = lines(recombined)
    assert {each["generator"] for each in records} >= {"new_frame"} and not (recombined / "backbone").exists()
    assert len({each["id"] for each in records}) == len(records)
    assert all(each["relations"][0]["label"] == each["source"]["relations"][0]["label"] for each in records)
    assert len(cfie_jax.read(recombined / "predictions/out_of_fold.jsonl", "re")) == 64


def test_recombined_records_make_no_word_frequent(recombined):
    records = cfie_jax.read(recombined / "counterfactuals.jsonl", "re")
    config, source = relation_config(), relation_records([5] * 3)
    assert learn_vocabulary(source + records, config).words == learn_vocabulary(source, config).words


def test_reviewed_records_in_another_run_are_not_generated_again(recombined, flags, tmp_path):
    kept = {each["generator"]: each for each in lines(recombined)}.values()
    (tmp_path / "reviewed.jsonl").write_text("".join(json.dumps(each) + "\n" for each in kept))
    reviewed = f"--config.data.augment={tmp_path / 'reviewed.jsonl'}"
    assert main(["augment", *light(flags), reviewed, "--workdir", str(tmp_path / "run")]) == 0
    assert lines(tmp_path / "run") == []


def test_a_run_that_goes_on_generates_only_from_the_pairs_that_it_trains_on(recombined, flags, tmp_path):
    related = [each for each in relation_records([8] * 40, seed=5) if each.relations[0].label != "no_relation"]
    assert any(len(each.spans) > 2 for each in related)
    write_records(tmp_path / "new.jsonl", [dataclasses.replace(each, id=f"new-{each.id}") for each in related])
    settings = {"data.train": tmp_path / "new.jsonl", "train.start_from": recombined, "train.replay": "false"}
    command = ["augment", *(word for word in light(flags) if not word.startswith("--config.data.dir"))]
    command += [f"--config.{key}={value}" for key, value in settings.items()]
    assert main([*command, "--workdir", str(tmp_path / "run")]) == 0
    assert {each["relations"][0]["label"] for each in lines(tmp_path / "run")} == {"holds", "knows"}


def test_the_members_of_a_cross_fitted_model_are_the_judges(recombined, flags, tmp_path):
    command = ["augment", *light(flags), "--config.coco.judges=2", "--model", str(recombined)]
    assert main([*command, "--workdir", str(tmp_path)]) == 0
    steps = json.loads((tmp_path / "counterfactuals.json").read_text())["steps"]["new_frame"]
    assert 0 < steps["agreed on"] < steps["candidates"]


def test_judges_need_a_cross_fitted_backbone(stage, flags, tmp_path, capsys):
    command = ["augment", "--config", "re:cgcn,coco", *flags, "--config.coco.judges=2", "--workdir", str(tmp_path)]
    assert main([*command, "--model", str(stage / "backbone")]) == 2
    assert "has 0 members that left out a fold" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "generators"),
    [
        ("re", ()),
        ("re:recombine,duplicates", ("new_frame", "new_names")),
        ("re:coco,light", ("synco", "semco")),
        ("semeval:coco,duplicates", ("synco", "semco")),
        ("semeval:closs,duplicates", ("closs",)),
    ],
)
def test_which_generators_a_config_has(name, generators):
    assert resolve(name).coco.generators == generators


def test_semco_parses_again_and_the_page_escapes_the_text(english, write, tmp_path):
    rows = [("<b>Wine</b> is in the bottle .", "in"), ("Floods were caused by heavy rain .", "cause")]
    spans = [{"token_start": 0, "token_end": 1}, None]
    content = ""
    for text, label in rows:
        tokens = text.replace("<b>Wine</b>", "Wine").replace(" .", " <script>").split()
        spans[1] = {"token_start": len(tokens) - 2, "token_end": len(tokens) - 1}
        content += (
            json.dumps({"tokens": tokens, "spans": spans, "relations": [{"args": [0, 1], "label": label}]}) + "\n"
        )
    path, vectors = write("train.jsonl", content), write("vectors", "in 1 0\ncaused 1 0.1\n")
    settings = {"data.train": path, "data.dev": path, "data.spacy_model": english, "data.vectors": vectors}
    command = ["augment", "--config", "re:light,semco", "--workdir", str(tmp_path / "run")]
    settings |= {"coco.check": "none", "data.test_share": 0, "data.benchmark": True}
    assert main([*command, *(f"--config.{key}={value}" for key, value in settings.items())]) == 0
    first = lines(tmp_path / "run")[0]
    assert first["text"] == "Wine were caused by the bottle <script>" and first["deprels"][0] == "nsubjpass"
    assert (tmp_path / "run/counterfactuals.html").read_text().count("<script>") == 1


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *[(kind, {}) for kind in ("bert", "roberta", "camembert", "distilbert", "electra", "modernbert")],
        ("modernbert", {"tie_word_embeddings": False, "classifier_bias": True, "decoder_bias": False}),
    ],
)
def test_the_masked_language_model_proposes_what_pytorchs_does(tmp_path, kind, settings):
    encoder = open_pretrained(str(save_tiny_encoder(tmp_path, kind, **settings)))
    words, whole = ["Ada", "of", "a"], encoder.whole_words()
    first, _, last = encoder.split(words)
    pieces = [encoder.spec.cls, *first, encoder.spec.mask, *last, encoder.spec.sep]
    with torch.no_grad():
        logits = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path).eval()(torch.tensor([pieces])).logits
    expected = [whole[piece] for piece in logits[0, 1 + len(first)].argsort(descending=True) if whole[piece]]
    assert MaskedLM(encoder).fill([words, ["x"]], [[1], []], 9, hide=True) == [[expected[:9]], []]
    assert "a" in whole and not any("#" in word or "[" in word for word in whole)


def test_generated_records_leave_the_pairing_and_the_sampled_negatives_alone():
    records = [each for each in relation_records([14] * 30) if each.relations[0].label != "no_relation"]
    negative = dataclasses.replace(
        records[0], relations=[Relation((0, 1), "no_relation")], extra={"generator": "synco", "source": {}}
    )
    plain, more = (learn_vocabulary(each, relation_config()).pairing for each in (records, [*records, negative]))
    assert plain == more and plain.all_pairs
    assert more.examples([*records, negative], DataConfig().negatives / 4)[:-1] == plain.examples(records, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"task": "ner", "mask__scope": "none"}, "needs the task re"), ({}, "data.vectors is none")],
)
def test_settings_that_cannot_work_are_refused(changes, message):
    with pytest.raises(CfieError, match=message):
        relation_config(coco__generators=("semco",), **changes)


def test_the_control_needs_a_generator_before_it():
    with pytest.raises(cfie_jax.CfieError, match="as in coco,duplicates"):
        cfie_jax.load_config("semeval:duplicates")
