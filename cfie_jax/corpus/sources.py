"""The public corpora that configs can name in `data.source`, and where their files come from."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Remote:
    url: str
    sha256: str


@dataclass(frozen=True)
class Source:
    """`files` are downloaded under their names. `train_parts`, if any, are what train.json is built from."""

    title: str
    files: dict[str, Remote]
    train_parts: dict[str, Remote] = field(default_factory=dict)


def _drive(file_id: str, sha256: str) -> Remote:
    return Remote(f"https://drive.usercontent.google.com/download?id={file_id}&export=download&confirm=t", sha256)


def _github(folder: str, digests: dict[str, str]) -> dict[str, Remote]:
    base = f"https://raw.githubusercontent.com/{folder}"
    return {name: Remote(f"{base}/{name}", sha256) for name, sha256 in digests.items()}


SOURCES = {
    "maven/official": Source(
        "MAVEN v1.0",
        {
            "train.jsonl": _drive(
                "12UQpitu4bce_6hwaxgzELN3OcKDX6XfO",
                "232e88b1cdb5ce8d7042bca74586bcb01777d76babc5a5c27e351ea70b7995bb",
            ),
            "valid.jsonl": _drive(
                "19VMZr3W1giIIJQzvSDP8QrDRXthi45Xx",
                "058e6e12868c0b2908c34ccaa3453e1415a76f517019a1a4f0da52192719b5cc",
            ),
            "test.jsonl": _drive(
                "14qK80ifhKvyfd93ux-19sh5iM_laFKkW",
                "0dca55bf694b90ba959b27a7a71fbd3ff4892c2ac62f456b252206710aacc928",
            ),
        },
    ),
    "maven/subset": Source(
        "The MAVEN subset",
        _github(
            "rickltt/event_detection/e89705552d11c51de1c60a28d52773d61161a0e8/data/maven",
            {
                "dev.json": "5a7c072637499b4840fa1bf44aeed72981d5908130a813cc1d2410b688f29d6e",
                "test.json": "40a55c9f5caa84fddec420d55a8a0ebd9468b7e2e68a6c4df3baf21d74a087b0",
            },
        ),
        train_parts=_github(
            "rickltt/event_detection/f30cea3184fb4ec3646c54219a2623ecda59f6a4/data/maven",
            {
                "dev.json": "729c8300510c1bacc5f1cb0b7cd4a2d8a5a3f31a22b2fffca8ce207fd9caa431",
                "test.json": "084e117ebf07ce8692580341f532dd1ec04e718a2227f1344d7f86c122c77cf4",
            },
        ),
    ),
    "atis/seq": Source(
        "ATIS",
        _github(
            "monologg/JointBERT/00324f60dda4a491b2913bc3065ae93966caea3f/data/atis",
            {
                "train/seq.in": "3a670980841b21ab39088b2595efc17d487cdc45769c075a3e5f9458bba28c7f",
                "train/seq.out": "14c7131bd66562f797dbd7189bc7358f0cf354c6afb0785a9ab973c35b58f34c",
                "dev/seq.in": "c7435b96e7948393608c34819628e863c5338f11ca68e8f896d2cc041d8e17f8",
                "dev/seq.out": "83ccff3e36f83a993f8e5b5b82adf3256076f234abda4d784051381d7ac76922",
                "test/seq.in": "4b2119fc59c37f9398c6605db435d4f467505009e6ee3e5af04fed09f39dc397",
                "test/seq.out": "a4690d6bceadc06876d1ff99bc401744aa981cb321e598ae12a3859d7be53254",
            },
        ),
    ),
    "atis/cfie": Source(
        "ATIS as CFIE's authors prepared it",
        _github(
            "HeyyyyyyG/CFIE/631c43d4a3090a2f4c2fed6b81d535f42949c379/dataset/atis",
            {
                "train.json": "d4fa8937de5dad9be1ed9238ba4d1131b2ec7980fc08b794e0c296509f841022",
                "dev.json": "074394560b9a145441491c50ff2bac2d04c1e42b8e5b21e93e46eb239b51ef39",
                "test.json": "9096899ab015b2cc2f03c744bba959e63441f992c0f556f70f4701098bc5e589",
            },
        ),
    ),
}
