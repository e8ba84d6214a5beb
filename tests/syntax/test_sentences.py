"""Where the rules end a sentence. A bar marks each place."""

import pytest
import spacy

from cfie_jax.syntax.segmenting import split_texts, tokens_of_docs

CASES = [
    "Ada left. |Bo stayed! |Why? |nobody knows. |so it goes",
    "They met in Ft. Worth and Sgt. Pepper came. |J. K. Lind did not.",
    "It is in the U.S. Army. |It is in the U.S. |The others are not.",
    'She said "Go." |Then "Why?" he asked (twice.) |"No," she said.',
    "It ended . '' |`` Fine , '' he said . |He said \" stop . \" |Then he left .",
    "It fell. [1] |It rose... and fell... |Again.",
    "Plan B, etc., was dropped. |See Newsfeed.Com now.",
    "A title\n\n|A wrapped\nsentence.\r\n\r\n|) odd",
    "See [\n\n|1] .",
    "The Univ. of Ohio, Mass. General and Apt. 4 cost approx. 5 more. |THEY MET IN FT. WORTH.",
    "Attendees:\nNora Pike\n|Emil Harth\r\n|Joss Pembrel\n",
    "Name: Nora Pike\n|City of birth: Lyon\n|Staff:\tBo\t|Oslo    |Sedge Boats",
    "Massachusetts Institute of Technology\n|University of California Los Angeles\n|Sedge Boats",
    "We spoke to Nora\nPike on Monday.",
    "Then Bo\nLind of Acme.",
    "The Conf. on Boats met in Lyon. |Bo came.",
    "Dr. May met Mr. Will Smith of Yahoo! Japan, the UNIV. OF OHIO and Brig. Gen. Pike in ft. worth today.",
    "Name of applicant: Nora Pike\n|Place of birth: Lyon",
    "PricewaterhouseCoopers\n|GlaxoSmithKline",
    "Center for Disease Control and Prevention\n|Department of Health and Human Services",
    "Nora Pike, Head of Sales, Sedge Boats, Lyon\n|Emil Harth, Head of Legal, Acme, Paris",
    "LAST YEAR, AFTER A LONG SEARCH, NORA\nPIKE JOINED THE BOATYARD SEDGE\nBOATS IN LYON.",
    "She wrote to the well known New York\nTimes: it said nothing.",
    f"The best report was written by Nora\nPike, and stands at\nhttps://example.org/{'a' * 90}",
    "aspirin\n|ibuprofen\n|vitamin c",
    "We thank all those who came to the meeting in\n|- Lyon\n|2) Oslo",
    "After a long search and some argument, Nora\r\nPike joined the old boatyard known as Sedge\r\nBoats.",
    "> After a long search and some argument, she joined\nwhat we all know as the\nold boatyard.",
    "THE SUPPLIER SHALL NOT BE LIABLE TO SEDGE\nBOATS FOR ANY LOSS OF PROFIT.",
    "A Short Title\n|Nora Pike joined the old boatyard last year, after a long search.",
]


def marked(text, tokens):
    starts = tokens.offsets[tokens.sentence_starts, 0].tolist()
    return "|".join(text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))


@pytest.mark.parametrize("case", CASES)
def test_a_text_and_a_doc_are_split_at_the_bars(case):
    text, nlp = case.replace("|", ""), spacy.blank("en")
    assert marked(text, split_texts([text], "blank:en")) == case
    assert marked(text, tokens_of_docs([nlp(text)], [text], type(nlp))) == case


@pytest.mark.parametrize(("language", "case"), [("zh", "他走了。|她来了。"), ("da", "Hun kom kl. 5. |Det regnede.")])
def test_other_languages(language, case):
    text = case.replace("|", "")
    assert marked(text, split_texts([text], f"blank:{language}")) == case


def test_a_text_is_split_the_same_whatever_texts_are_beside_it():
    texts = [case.replace("|", "") for case in CASES] + ["", "Ft", ". Worth", 'one "', '. " Two', " "]
    alone = [next(split_texts([text], "blank:en").by_text()) for text in texts]
    assert list(split_texts(texts, "blank:en").by_text()) == alone and not split_texts([], "blank:en").words


def test_a_doc_keeps_its_own_sentences_and_a_pipeline_may_find_them(english):
    nlp, text = spacy.blank("en"), "Ada left. Bo stayed here"
    doc = nlp(text)
    doc[4].is_sent_start = True
    assert marked(text, tokens_of_docs([doc], [text], type(nlp))) == "Ada left. Bo |stayed here"
    text = "We met Sgt. Pepper in Ft. Worth"
    by_rules, by_spacy = (marked(text, split_texts([text], english, each)) for each in ("rules", "spacy"))
    assert by_rules == text != by_spacy
