"""What makes a start quick: no transformers, a lean pipeline, and no garbage collection."""

import gc

import pytest

from cfie_jax.pretrained import configs, encoders
from cfie_jax.pretrained.encoders import START, open_pretrained
from cfie_jax.support.collector import collector_paused
from cfie_jax.syntax.pipelines import load_parser, load_pipeline, locate


@pytest.mark.parametrize("kind", ["bert", "roberta", "camembert", "modernbert"])
def test_an_encoder_opens_a_second_time_without_transformers(kind, tmp_path, monkeypatch):
    from tests.encoders import change_config, save_tiny_encoder

    monkeypatch.setenv("CFIE_CACHE", str(tmp_path / "cache"))
    folder = save_tiny_encoder(tmp_path / kind, kind)
    words = [START, "Ada", "a", "[SEP]", "<mask>", "</s>", "", " ", "naïve", "\ud800", "x" * 999]
    first = open_pretrained(str(folder))
    expected = (first.spec, first.family, first.split(words))
    for module in (configs, encoders):
        monkeypatch.delattr(module, "open_with_transformers")
    second = open_pretrained(str(folder))
    assert (second.spec, second.family, second.split(words)) == expected and second.split([]) == []
    with pytest.raises(NameError):
        open_pretrained(str(change_config(folder, num_hidden_layers=2)))


def test_the_lean_parser_annotates_as_the_whole_pipeline(english):
    def columns(load):
        doc = load(locate(english))("Ada didn't pay Acme's $5 million in May; who, then, will it be sold to? (Nobody.)")
        return [(each.text, each.tag_, each.pos_, each.dep_, each.head.i, each.ent_type_) for each in doc]

    assert columns(load_parser) == columns(load_pipeline)


def test_the_collector_is_left_as_it_was():
    with pytest.raises(KeyError), collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled() and not gc.get_freeze_count()
