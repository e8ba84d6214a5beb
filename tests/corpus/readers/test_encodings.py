"""Finding a file's encoding, and overruling the guess."""

import pytest

from cfie_jax import CfieError, read
from cfie_jax.main import main


@pytest.mark.parametrize(
    ("encoding", "sentence"),
    [
        ("cp1252", "Müller wohnt in Köln"),
        ("cp1251", "Вчера Марина приехала в Самару"),
        ("cp1250", "Jiří Dvořák žije v Plzni a učí děti"),
        ("cp1250", "Łódź Kraków Gdańsk Wałęsa"),
        ("gbk", "北 京 是 中 国 的 首 都 我 们 在 这 里 工 作"),
        ("shift_jis", "田中 さん は 東京 に 住んで います"),
        ("utf-16-le", "Zoë left for good"),
        ("utf-8", 'Zoë <meta charset="koi8-r"> \x1b[2J ~{ab~}'),
    ],
)
def test_the_encoding_is_found_and_named_unless_it_is_unicode(write, caplog, encoding, sentence):
    content = "plain O\n\n" * 9000 + "".join(f"{word} O\n" for word in sentence.split())
    assert read(write("a.conll", content.encode(encoding)), "ner")[-1].text == sentence
    assert ("--encoding" in caplog.text) != encoding.startswith("utf")


def test_a_named_encoding_overrules_the_guess(write, capsys):
    path = write("a.conll", "".join(f"Jānis B-PER\nw{at} O\n\n" for at in range(20)).encode("cp1257"))
    assert read(path, "ner", encoding="cp1257")[0].tokens[0] == "Jānis"
    for verb in ("check", "convert"):
        assert main([verb, "--task", "ner", "--input", str(path), "--encoding", "cp1257"]) == 0
    out, err = capsys.readouterr()
    assert "Jānis" in out and "not UTF-8" not in err
    for encoding, problem in (("utf-8", "line 1: the encoding is not utf-8"), ("klingon", "no encoding")):
        with pytest.raises(CfieError, match=problem):
            read(path, "ner", encoding=encoding)
