"""The settings of the CoCo stage."""

# ruff: noqa: RUF009  # `setting` returns a dataclass field.

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cfie_jax.config.conditions import CROSS_FITS, GENERATES, RELATIONS, generator
from cfie_jax.config.fields import Condition, Distinct, Folds, setting

GeneratorName = Literal[
    "new_frame",
    "new_names",
    "new_context",
    "synco",
    "semco",
    "syn_ted",
    "sem_ba",
    "cosy",
    "rm_rep_ct",
    "closs",
    "gyc",
    "counterfactual_gan",
]
_WITH_DONORS = ("synco", "semco", "syn_ted", "new_context")
RECOMBINING = ("new_frame", "new_names")
_WITH_MASKED_LM = ("sem_ba", "rm_rep_ct", "closs", "counterfactual_gan")
_DONORS, _COPIES = generator(*_WITH_DONORS), generator(*RECOMBINING)


@dataclass(frozen=True)
class CocoConfig:
    generators: Distinct[GeneratorName] = setting(
        (),
        "Any [generators](coco.md#generators): " + ", ".join(f"`{name}`" for name in get_args(GeneratorName)),
        requires=[RELATIONS],
    )
    sample: NonNegativeInt = setting(0, "Edit only this many sentences. Donors still come from all. 0: all", GENERATES)
    donors: PositiveInt = setting(3, "The donors drawn per record", generator(*_WITH_DONORS, "new_frame"))
    nearest: bool = setting(False, "Take the donor with the nearest argument vectors, of up to 2,048", _DONORS)
    rarity: NonNegativeFloat = setting(0.0, "Donor labels are drawn in proportion to `count^(1-rarity)`", _DONORS)
    copies: PositiveFloat = setting(2.0, "The mean records per example, from each generator that keeps labels", _COPIES)
    limit: PositiveInt = setting(4000, "About the most records that each of those makes", _COPIES)
    balance: Annotated[float, Field(ge=0, le=1)] = setting(
        0.5, "Those records' labels come in proportion to `count^(1-balance)`", _COPIES
    )
    tdt: PositiveFloat = setting(0.2, "The centrality threshold of `synco`", generator("synco"))
    fst: float = setting(0.7, "The tag similarity threshold of `synco`", generator("synco"))
    sst: float = setting(0.6, "The similarity threshold of `semco`", generator("semco"))
    check: Literal["changed", "donor", "none"] = setting(
        "changed", "Keep a candidate if its prediction `changed`. `donor`: to the new label. `none`: always", _DONORS
    )
    judges: Folds = setting(
        0,
        "Train this many models, each without one fold, and keep a candidate only if all predict its label",
        GENERATES,
        requires=[CROSS_FITS],
    )
    max_perplexity: PositiveFloat | None = setting(
        None, "Keep a candidate only if GPT-2's perplexity is at most this many times its source's", GENERATES
    )
    graphs: str | None = setting(
        None,
        "A file of [semantic graphs](coco.md#the-semantic-graph), or a trained parser that finds them",
        generator("semco"),
    )
    duplicate: bool = setting(False, "Replace each kept record by a copy of its source", GENERATES)
    masked_lm: str = setting(
        "google-bert/bert-base-uncased", "The model that proposes new words", generator(*_WITH_MASKED_LM)
    )
    language_model: str = setting(
        "distilbert/distilgpt2",
        "A GPT-2: a hub name or a folder",
        Condition("the generator gyc, or coco.max_perplexity", lambda c: c.coco.needs_gpt2),
    )
    mover_score: float = setting(0.55, "The least similarity that `rm_rep_ct` accepts", generator("rm_rep_ct"))
    gan_epochs: PositiveInt = setting(10, "The epochs of the GAN's second phase", generator("counterfactual_gan"))
    workers: NonNegativeInt = setting(0, "Processes making candidates. 0: all cores", _DONORS, may_change=True)

    @property
    def needs_masked_lm(self) -> bool:
        return self._uses(*_WITH_MASKED_LM)

    @property
    def needs_gpt2(self) -> bool:
        return self._uses("gyc") or bool(self.generators and self.max_perplexity)

    @property
    def needs_backbone(self) -> bool:
        is_checked = self.check != "none" and self._uses(*_WITH_DONORS)
        return is_checked or bool(self.judges) or self._uses("gyc", *_WITH_MASKED_LM)

    @property
    def needs_vectors(self) -> bool:
        return (self.nearest and self._uses(*_WITH_DONORS)) or self._uses("semco", "sem_ba")

    def _uses(self, *names: str) -> bool:
        return not set(names).isdisjoint(self.generators)
