"""The public corpora that configs can name in `data.source`, and where their files come from."""

from dataclasses import dataclass, field

_RAW = "https://raw.githubusercontent.com"
_GENEVA = "PlusLabNLP/GENEVA/559e21e98ed16b00422b6cba91750c33cfe4bbcc/data"
_GENIA = "yhcc/CNN_Nested_NER/d1c9fae196e2d7692f3d5afd86694dd933b08d71/preprocess/outputs/genia"


@dataclass(frozen=True)
class Remote:
    """`digest` is the file's SHA-256 or, where none is published, `git:` and its blob id."""

    url: str
    digest: str


@dataclass(frozen=True)
class Source:
    """`files` are downloaded under their names. `train_parts`, if any, are what train.json is built from."""

    title: str
    files: dict[str, Remote]
    train_parts: dict[str, Remote] = field(default_factory=dict)


def _drive(file_id: str, sha256: str) -> Remote:
    return Remote(f"https://drive.usercontent.google.com/download?id={file_id}&export=download&confirm=t", sha256)


def _github(folder: str, digests: dict[str, str]) -> dict[str, Remote]:
    return {name: Remote(f"{_RAW}/{folder}/{name}", digest) for name, digest in digests.items()}


def _on_github(title: str, folder: str, digests: dict[str, str]) -> Source:
    return Source(title, _github(folder, digests))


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
    "atis/seq": _on_github(
        "ATIS",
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
    "atis/cfie": _on_github(
        "ATIS as CFIE's authors prepared it",
        "HeyyyyyyG/CFIE/631c43d4a3090a2f4c2fed6b81d535f42949c379/dataset/atis",
        {
            "train.json": "d4fa8937de5dad9be1ed9238ba4d1131b2ec7980fc08b794e0c296509f841022",
            "dev.json": "074394560b9a145441491c50ff2bac2d04c1e42b8e5b21e93e46eb239b51ef39",
            "test.json": "9096899ab015b2cc2f03c744bba959e63441f992c0f556f70f4701098bc5e589",
        },
    ),
    "semeval2010/official": Source(
        "SemEval-2010 Task 8",
        _github(
            "sahitya0000/Relation-Classification/8eebbf2727013aaaa5ecd18b1f4732bd848e1e1c/corpus/SemEval2010_task8_training",
            {
                "TRAIN_FILE.TXT": "c22fee88957d245a4b1650c6743eb8c594dcdeffc6a2aa1fa6cced059eebf0e3",
            },
        )
        | _github(
            "sahitya0000/Relation-Classification/8eebbf2727013aaaa5ecd18b1f4732bd848e1e1c/corpus/SemEval2010_task8_testing_keys",
            {
                "TEST_FILE_FULL.TXT": "9ec7a35d5582b4da0fb72aa55a6121bc414ade573459e1dcf68bf189f8c18ae8",
            },
        ),
    ),
    "nyt24/ptrnet": _on_github(
        "NYT24's dev and test files, with positions",
        "tungnkhust/Information-Extraction/bf48e4e8dd71d08beaa04f1b523c3e5673c32440/data/NYT24",
        {
            "dev.sent": "a3bc9b4e7d2a7ac099fca13b4641cac921d69a5e450ea46e482484725767c8e1",
            "dev.pointer": "a4f615d07c2550366ef4b576b651435269c5ae5d53a8968bbde8d7f3f79bb75e",
            "test.sent": "e5b51b5d79d6a103051a943dffab866830d253acc818d0cd7b51e48b3678621a",
            "test.pointer": "80b238062e69bd8158c9ede90f672c23d71f23f1a24c3ca245ffe92ba7caebb8",
        },
    ),
    "nyt24/casrel": _on_github(
        "NYT24",
        "hy-struggle/PRGC/8bbaf340472d232f09a0b8004457b712e1ff1a66/data/NYT",
        {
            "val_triples.json": "0d0a64d4132620816826d2479623bc18c63b9cb723195cb1bdfe34e398f4b5a9",
            "test_triples.json": "a23f08aa0c3a764ecbf6826be642538afdb1308818898391e61b791791af3615",
            "train_triples.json": "git:1146fd8ac90cf3e284475d69efdfdf7e92e19efd",
        },
    ),
    "nyt24/copyre": _on_github(
        "NYT24",
        "DianboWork/SPN4RE/4b944764cfe27f38a0ee87c9af2cb24bea9a075c/data/NYT/exact_data",
        {
            "valid.json": "419a31fd19f9a767bc9c0c93669d44377e50e43800f8e91589b916402dbcd80b",
            "test.json": "bd4b7af45fc25882927258236ec9ac489a753f07a6f6938e6092d79964c4faff",
            "train.json": "git:dfde22597765e9176691e89e2ee5cfb6fa242d17",
        },
    ),
    "webnlg": _on_github(
        "WebNLG",
        "hy-struggle/PRGC/8bbaf340472d232f09a0b8004457b712e1ff1a66/data/WebNLG",
        {
            "train_triples.json": "8c3dc0ac35f335753899e270b6b1c410a1305239bf27a2a9af99587c9a3966d5",
            "val_triples.json": "a79cd7cd424e919cc7d483eccf1a62f7aeab158e74ee3ceb7d8f11aed88a4add",
            "test_triples.json": "d343f72899e7d92137499b9675768d68c736d02fa72c295c782ee5eb0361bf1d",
        },
    ),
    "pubmed/binary": _on_github(
        "PubMed's drug-mutation pairs",
        "Cartus/AGGCN/395c63ca0cb4952c711fbf9cf5e05376df2c3743/PubMed/Binary/dataset/bin_mul",
        {
            "0/test.json": "04deb98e28d83e80d2923ada95d5709ed583e450866488d05b1e947ae977cd70",
            "1/test.json": "cfcbf520def1fdea9ec544f0a507ec4a31e827797e65bb195df0f9152f48da57",
            "2/test.json": "be7445d63822f79f9ff268de8e57f7318427bf6f7dfde9449f28263772bc3432",
            "3/test.json": "e4b1a7382ee8b67049006d13bdb45bc58c180cde656edcf59c2aebcb8e35b798",
            "4/test.json": "3f1cc9976a9707830f46e383384e00c206a56c53333778be8b844f3c9f2bf715",
        },
    ),
    "pubmed/ternary": _on_github(
        "PubMed's drug-gene-mutation triples",
        "Cartus/AGGCN/395c63ca0cb4952c711fbf9cf5e05376df2c3743/PubMed/Tenary/dataset/ter_mul",
        {
            "0/test.json": "88e956b022dc60e2cbb41c4cead991331492c7d0a354381716a7c44714511c82",
            "1/test.json": "1a9dd1b97ea5d155ecf47e23689a5ecd09eae0c3a4444a8f6c11fe8f5e9167e2",
            "2/test.json": "28c51adf691fbd629787dadb16fc3e537a489d3e4e1bc68a781a29ff32943bf1",
            "3/test.json": "517a05315c644bdc591d4913698d8965490b78bf40c8ac7c04063128dc56a66b",
            "4/test.json": "671df3cb290e45f47e7db24a90ccc335e16ce4576eeb242652edfd2ad9c5f5fc",
        },
    ),
    "crossre": _on_github(
        "CrossRE",
        "mainlp/CrossRE/a58885fa760559d2dc9e176e730fe731f020d6f3/crossre_data",
        {
            "ai-train.json": "44d54f2669c2a41f613aac70095aed8a3b8f2e6befde454abb99bf97c77385d3",
            "ai-dev.json": "52fa53bf57b51b63f49ee58420188e49c5bd04a34cd6e0b99089676b0ba2264a",
            "ai-test.json": "2000a4011676319f9f3f3f6044e7de356b975d81979e080460e82c2273ed55cb",
            "literature-train.json": "31e7290ae889ffb69b65d0eca37ba8c907bb1bd15da969cd19af5a67252d3fe4",
            "literature-dev.json": "2ada55425867b63613c07b79c0370139018978757509d6543c667826bad43c21",
            "literature-test.json": "05ad994143df3d2f7185c47b0b268f08c106426133c17bf70124c0e713c49c4a",
            "music-train.json": "b6229afa107f7b64a5fc7ceda09eaffa98bb30dae05d51aeb60eef5ab3e73500",
            "music-dev.json": "dd046e83e655a11a6456ff13a9afd2e5bb9679419e643fc2924a3f1eec670830",
            "music-test.json": "647d2edbb47d8793339bd6e21b88d3a4059f1464ca3e08597bf4bd333910a4b4",
            "news-train.json": "a8e206fa6f1a449e9af0a85ed349bc98b82e89771b4735a1856044c744abcc97",
            "news-dev.json": "e087bb168732b8e923e32bb4ee9b2ab582342f9962eaf9487e1a43d7e361f5e0",
            "news-test.json": "0378cb359dfd37e0ac46d0488baf3809ae7a06dbbe99d19af570af9a2de41535",
            "politics-train.json": "63061d1abd26e9a7f8ef84f9b6aba9c5a1c2f37697270666a3c33b5925b9f125",
            "politics-dev.json": "9ae8b87114774d0a78b6a9dcac0f434e59c38ba9fb243eaaff2f7df75ffa4fab",
            "politics-test.json": "95e2432cd6aac170f17019ec96aea60bd2674a7a8583ce4d7d8aaf3c37e0d441",
            "science-train.json": "1f860783dc2f05b09ac85447f523b6fafdddc6d861995994ac7bdcba9a01a5f6",
            "science-dev.json": "6a2b5ed08528b504ca7eefa7cec1354d3d2f7f3f0bebeb7f43f82bed077f4d45",
            "science-test.json": "d1c0bace45532227b44de23121394bc660690b6f1e3c3f011f633eb2c9bd5a42",
        },
    ),
    "scierc": _on_github(
        "SciERC",
        "Coopercoppers/PFN/6173b3e6b048d1307766ee5d2f8178b30d6675b2/data/SCIERC",
        {
            "train_triples.json": "40879beb794a2d947c60f4e7e936c269b5f35ce516e9e155cbff1feea0c3e8da",
            "dev_triples.json": "77506c1a9d9e6a3f596fdce937a1d80679c24df75a8b7cb836737c2a43ff0ec0",
            "test_triples.json": "ecc88eca58a88cf2087aaa996dada9edad433c3c2f3f8f5be93625b098c20703",
        },
    ),
    "phee": _on_github(
        "PHEE",
        "ZhaoyueSun/PHEE/41489b08675d0b63a1eb7cd4f2d1946952833eb1/data/eeqa",
        {
            "train.json": "2e9b3bbaea897afe45581237a161f150642ae334701cde9280d1044097ed3fb3",
            "dev.json": "d8966c107bf30c517dec46b5d53638c965f41a1f3a425457ab72d872d0828171",
            "test.json": "ed56fe8cd65333f9879eedc606b90709bd4b3cd2c0adfeb5e8a1aafb14cc00a0",
        },
    ),
    "geneva": Source(
        "GENEVA, with a training sample of 1,200 events",
        {
            "train.json": Remote(
                f"{_RAW}/{_GENEVA}/lr/lr1200/train-s160.json",
                "f4a0353542237c3fb1b3a90f7e8a861b87ee3b401083093b3feeb970665047c5",
            )
        }
        | _github(
            _GENEVA,
            {
                "val.json": "df23646948f76c3240c555b31d0386929076814465275071ecf5349ee2d98c71",
                "test.json": "313cf9a334fb9d4e68244403cd01b7bd4e48530fee49b532bfd97f504e626627",
            },
        ),
    ),
    "genia": Source(
        "GENIA, with its dev file as the training data",
        {
            "train.jsonlines": Remote(
                f"{_RAW}/{_GENIA}/dev.jsonlines", "18deb63b0f86623c2881b1c91297b3cb86d60414b2b1acc60e0a97cc573cc8b1"
            )
        }
        | _github(_GENIA, {"test.jsonlines": "d20ea84b8dfc707e9350196156af95581d0b53530d3bfbb842ac87eaf9005b6b"}),
    ),
}
