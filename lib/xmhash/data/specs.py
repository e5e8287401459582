"""The named data sets: one `DatasetSpec` each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from xmhash.data import clip_loaders, loaders
from xmhash.data.dataset import DEFAULT_ROLES, Dataset
from xmhash.data.io import read_dataset


@dataclass(frozen=True)
class Source:
    """The files of a named set, and how to obtain them.

    Attributes
    ----------
    load : callable
        Returns the data set, given the path of one of `files`.
    files : tuple of str
        Alternative paths, relative to a data directory.
    instructions : str
        How to obtain a set that has no download.
    downloads : dict
        The URL and checksum of each file. All of them are required.
    required_array : str
        An optional array of the NPZ file that this set requires.
    required_files : tuple of str
        Other files that must be in the same directory.
    """

    load: Callable[[Path], Dataset]
    files: tuple[str, ...]
    instructions: str = ""
    downloads: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    required_array: str = ""
    required_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class DatasetSpec:
    """Everything that the library knows about a named data set.

    Attributes
    ----------
    name : str
    family : str or None
        The papers' data set that it represents. This selects hyperparameters and published scores.
    roles : tuple of str
        The experiments that run on it: "scagh" and "vhc" (each paper's), "deep" (SCAGH's Table 9), "views"
        (three or more views), "images" (retrieval examples), "course" (the introductory notebooks),
        "clip" (the protocol of CLIP-based papers) and "search" (item search).
        A user's data set also has the role "own".
    source : Source
    is_rebuilt : bool
        Whether its features were computed again, and so differ from the published ones.
    is_embedded : bool
        Whether it is part of the package.
    """

    name: str
    family: str | None
    roles: tuple[str, ...]
    source: Source
    is_rebuilt: bool = False
    is_embedded: bool = False


GITHUB_URL = "https://raw.githubusercontent.com"
WIKI_URL = f"{GITHUB_URL}/emanuetre/crossmodal/40db7f5338a150ef8feff2787f4bb8b3df809355/wikipedia_info"
WIKI_CHECKSUMS = (
    "sha256:ca628f765a69575e168ab29eb97f5ade12fadf47b31de1328c7ff631c7f225ae",
    "sha256:30c1ba8afbe90da5986de9b12496b6dd2e4680d3876b79ab7aae2e437d5819a3",
    "sha256:ec3123ee31cc89dd95fbeb23eb73b2ecfd1d8909bba863723471aad99408c1eb",
    "sha256:4929f3ee00e9de9ffe11f9ab18fc8919b0f6182cc801309409df2f2d05e2b0f5",
)
DLFH_LINK = "(linked from github.com/jiangqy/DLFH-TIP2019)"


def _create_github_source(load: Callable[[Path], Dataset], url_path: str, checksum: str) -> Source:
    file = url_path.rpartition("/")[2]
    return Source(load, (file,), downloads={file: (f"{GITHUB_URL}/{url_path}", checksum)})


def _create_rebuilt_mirflickr_source(load: Callable[[Path], Dataset], required_array: str = "") -> Source:
    requirement = " with the `deep` extra installed" if required_array else ""
    instructions = (
        "unpack the images and annotations of press.liacs.nl/mirflickr into one DIRECTORY, then run "
        f"`xmhash data build mirflickr DIRECTORY`{requirement}, which writes data/mirflickr-rebuilt.npz"
    )
    return Source(load, ("mirflickr-rebuilt.npz",), instructions, required_array=required_array)


_EMOJI = Source(loaders.load_emoji, (str(loaders.EMBEDDED_DIRECTORY / "emoji.npz"),))
_EMOJI_CLIP = Source(clip_loaders.load_emoji_clip, (str(loaders.EMBEDDED_DIRECTORY / "emoji-clip.npz"),))
_DIGITS = Source(read_dataset, (str(loaders.EMBEDDED_DIRECTORY / "digits.npz"),))
_WIKI = Source(
    loaders.load_wiki,
    (f"wiki/{loaders.WIKI_FILES[0]}",),
    downloads={
        f"wiki/{file}": (f"{WIKI_URL}/{file}", checksum)
        for file, checksum in zip(loaders.WIKI_FILES, WIKI_CHECKSUMS)
    },
)
_LABELME = _create_github_source(
    partial(
        loaders.load_published_features,
        credit="LabelMe scenes (Oliva and Torralba 2001), with the published features",
    ),
    "Kailingyong/RSMFH/4249753ebaa40c1eefe9da4290ce2193d526ca4a/data/labelme_sigir14.mat",
    "git:207a7e4798ce4b07d1e6e55bddf5165356fbc0cb",
)
_LABELME_REBUILT = Source(
    loaders.load_labelme,
    ("labelme-rebuilt.npz",),
    "there is no download: use `labelme`, or supply data/labelme-rebuilt.npz (see docs/data.md)",
)
_MIRFLICKR = Source(
    partial(loaders.load_published_features, credit=loaders.MIRFLICKR_CREDIT),
    ("mirflickr.npz", "mirflickr.mat", "MIRFLICKR.mat", "flickr-25k.mat"),
    f"save flickr-25k.mat {DLFH_LINK} or your own copy as data/mirflickr.mat",
)
_MIRFLICKR_SEPH = _create_github_source(
    loaders.load_mirflickr_seph,
    "Wangdi-Xidian/LCMFH/1eaeb078beb293438dd4b74de75ddfb727a391ca/mirflickr25k.mat",
    "git:925f592c348c418898aea4fde32aae00c96284be",
)
_MIRFLICKR_GIST = _create_rebuilt_mirflickr_source(partial(loaders.load_mirflickr, image_features="gist"))
_MIRFLICKR_EDGES = _create_rebuilt_mirflickr_source(loaders.load_mirflickr_edges)
_MIRFLICKR_CNN = _create_rebuilt_mirflickr_source(
    partial(loaders.load_mirflickr, image_features="resnet18"), required_array="resnet18"
)
_MIRFLICKR_CLIP = Source(
    clip_loaders.load_mirflickr_clip,
    ("mirflickr-rebuilt-clip.npz",),
    f"{_MIRFLICKR_CNN.instructions} and data/mirflickr-rebuilt-clip.npz",
    required_files=_MIRFLICKR_GIST.files,
)
_NUSWIDE = Source(
    partial(loaders.load_published_features, credit=loaders.NUSWIDE_CREDIT),
    ("nuswide.npz", "nuswide.mat", "NUSWIDE10.mat", "nus-wide-clear.mat"),
    f"save nus-wide-clear.mat {DLFH_LINK} or your own copy as data/nuswide.mat; or unpack the official tags "
    "and ground truth (github.com/NExTplusplus/NUS-WIDE) and the separate Low_Level_Features archive, which "
    "that page does not list, into DIRECTORY and run `xmhash data build nuswide DIRECTORY`",
)

DATASETS: dict[str, DatasetSpec] = {
    spec.name: spec
    for spec in (
        DatasetSpec("emoji", None, ("scagh", "vhc", "course"), _EMOJI, is_embedded=True),
        DatasetSpec("emoji-clip", None, ("search",), _EMOJI_CLIP, is_embedded=True),
        DatasetSpec("digits", None, ("views",), _DIGITS, is_embedded=True),
        DatasetSpec("wiki", "wiki", ("scagh", "vhc"), _WIKI),
        DatasetSpec("labelme", "labelme", ("scagh",), _LABELME),
        DatasetSpec("labelme-rebuilt", "labelme", ("scagh", "images"), _LABELME_REBUILT, is_rebuilt=True),
        DatasetSpec("mirflickr", "mirflickr", ("scagh",), _MIRFLICKR),
        DatasetSpec("mirflickr-seph", "mirflickr", ("vhc",), _MIRFLICKR_SEPH),
        DatasetSpec("mirflickr-rebuilt", "mirflickr", ("scagh",), _MIRFLICKR_GIST, is_rebuilt=True),
        DatasetSpec("mirflickr-rebuilt-edges", "mirflickr", ("vhc",), _MIRFLICKR_EDGES, is_rebuilt=True),
        DatasetSpec("mirflickr-rebuilt-cnn", "mirflickr", ("deep",), _MIRFLICKR_CNN, is_rebuilt=True),
        DatasetSpec("mirflickr-rebuilt-clip", "mirflickr", ("clip",), _MIRFLICKR_CLIP, is_rebuilt=True),
        DatasetSpec("nuswide", "nuswide", ("scagh",), _NUSWIDE),
        DatasetSpec("nuswide-vhc", "nuswide", ("vhc",), replace(_NUSWIDE, load=loaders.load_nuswide_vhc)),
    )
}
NAMES = tuple(DATASETS)


def get_dataset_spec(name: str) -> DatasetSpec:
    """Return the spec of a named set."""
    if name not in DATASETS:
        raise ValueError(f"unknown data set {name!r}; the named sets are {', '.join(DATASETS)}")
    return DATASETS[name]


def get_dataset_roles(name: str) -> tuple[str, ...]:
    """Return the roles of a named set, or those of a user's data set for any other name."""
    return DATASETS[name].roles if name in DATASETS else DEFAULT_ROLES
