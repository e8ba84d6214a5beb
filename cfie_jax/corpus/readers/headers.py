"""What a table's columns hold, by their names. Case, spaces and punctuation do not count."""

import re
from collections.abc import Sequence

_NAMES = {
    "token": "token tokens word words form",
    "tag": "nertag nertags ner netag tag tags bio iob biotag iobtag label labels entities entitytype type entity",
    "sentence_id": "sentenceid sentid sentencenumber sentenceno sentencenr sentenceidx sentenceindex sentnum sid",
    "document": "docid documentid doc document",
    "text": "sentence text sent",
    "head": "head subject subj e1 entity1 arg1 source headentity headtext",
    "tail": "tail object obj e2 entity2 arg2 target tailentity tailtext",
    "head_type": "headtype subjecttype subjtype e1type entity1type arg1type sourcetype",
    "tail_type": "tailtype objecttype objtype e2type entity2type arg2type targettype",
    "head_start": "headstart subjectstart subjstart e1start",
    "tail_start": "tailstart objectstart objstart e2start",
    "relation": "relation relationtype relationlabel rel predicate",
    "start": "start startoffset startchar begin",
    "end": "end endoffset endchar",
    "id": "id",
}


def column_roles(header: Sequence[str]) -> dict[str, int]:
    """The column of each role. Of two names for one role, the earlier in the list above wins."""
    names = [re.sub(r"[\W_]", "", cell.lower().replace("#", "id")) for cell in header]
    found = {role: [names.index(name) for name in own.split() if name in names] for role, own in _NAMES.items()}
    return {role: columns[0] for role, columns in found.items() if columns}
