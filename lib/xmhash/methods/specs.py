"""One `MethodSpec` per method. To add a method, write its module and add one entry here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

# Okabe and Ito's colour-blind safe palette. Methods that share a colour differ in marker and line style.
BLACK, ORANGE, SKY, GREEN, BLUE, RED, PINK, GREY = PALETTE = (
    "#000000", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7", "#888888",
)  # fmt: skip


class PlotStyle(NamedTuple):
    """The Matplotlib properties of a method's line, the same in every figure."""

    color: str
    marker: str
    linestyle: str


@dataclass(frozen=True)
class PublishedProtocol:
    """How a method's row in a paper's table appears to have been scored.

    The defaults, those of `evaluate`, apply to methods that are in no paper's table.
    """

    database: str = "learned"
    at: int | None = None  # the cut-off R of mAP@R
    parameters: Mapping[str, Any] = field(default_factory=dict)  # constructor arguments of the variant


@dataclass(frozen=True)
class MethodSpec:
    """What the library knows about a method without importing it.

    Attributes
    ----------
    label : the name in tables and figures, which is also the name of the class
    source : the module under `xmhash.methods` that defines the class, or a user's class itself
    style : the plot style; with None, one is derived from the label
    table_rows : the method's row index in each published table ("scagh", "vhc", "deep") that lists it
    protocol : how those rows were scored
    required_role, excluded_role : a data set role that must be present, or absent, for `is_compared_on`
    extras : the optional packages that training imports
    is_control : whether the method is only a control, which the default comparisons omit
    """

    label: str
    source: str | type
    style: PlotStyle | None = None
    table_rows: Mapping[str, int] = field(default_factory=dict)
    protocol: PublishedProtocol = field(default_factory=PublishedProtocol)
    required_role: str | None = None
    excluded_role: str | None = None
    extras: tuple[str, ...] = ()
    is_control: bool = False

    @property
    def is_builtin(self) -> bool:
        """Whether the method is part of the library."""
        return isinstance(self.source, str)

    @property
    def is_installed(self) -> bool:
        """Whether every package in `extras` can be imported."""
        return all(find_spec(package) is not None for package in self.extras)

    def is_compared_on(self, roles: Collection[str]) -> bool:
        """Whether the default comparison on a data set with these roles includes the method.

        Methods that need extras are never included, so that results do not depend on what is installed.
        """
        if self.extras or self.is_control:
            return False
        has_required_role = self.required_role is None or self.required_role in roles
        return has_required_role and self.excluded_role not in roles

    def load_class(self) -> type:
        """Return the method's class, importing its module on first use."""
        if isinstance(self.source, str):
            return getattr(import_module(f"{__package__}.{self.source}"), self.label)
        return self.source

    def describes_class(self, method_class: type) -> bool:
        """Whether `method_class` is this method's class. Imports nothing."""
        if isinstance(self.source, str):
            module = f"{__package__}.{self.source}"
            return (method_class.__module__, method_class.__name__) == (module, self.label)
        return method_class is self.source


_ENCODED = PublishedProtocol("encoded")
_FUSED = PublishedProtocol("fused")
_INDEPENDENT = PublishedProtocol("encoded", parameters={"form": "independent"})

METHODS: dict[str, MethodSpec] = {
    "scagh": MethodSpec("SCAGH", "scagh.model", PlotStyle(RED, "o", "-"), {"scagh": 10, "deep": 4}),
    "vhc": MethodSpec("VHC", "vhc.model", PlotStyle(BLUE, "s", "-"), {"vhc": 4}, excluded_role="deep"),
    "rankhash": MethodSpec("RankHash", "rankhash.model", PlotStyle(BLACK, "*", "-")),
    "itq": MethodSpec("ITQ", "itq.model", PlotStyle(ORANGE, "v", "-.")),
    "agh": MethodSpec(
        "AGH", "baselines.agh", PlotStyle(GREY, "1", "-"), {"scagh": 0}, _INDEPENDENT, required_role="scagh"
    ),
    "grh": MethodSpec(
        "GRH", "baselines.grh", PlotStyle(SKY, "d", "--"), {"scagh": 1}, _ENCODED, required_role="scagh"
    ),
    "sgh": MethodSpec(
        "SGH", "baselines.sgh", PlotStyle(GREY, "+", "--"), {"scagh": 2}, _INDEPENDENT, required_role="scagh"
    ),
    "gsph": MethodSpec(
        "GSPH",
        "baselines.gsph",
        PlotStyle(GREEN, "X", "--"),
        {"scagh": 3, "vhc": 3},
        _FUSED,
        excluded_role="deep",
    ),
    "fsh": MethodSpec(
        "FSH",
        "baselines.fsh",
        PlotStyle(RED, "h", "--"),
        {"scagh": 4},
        PublishedProtocol("encoded", at=100),
        required_role="scagh",
    ),
    "srlch": MethodSpec(
        "SRLCH", "baselines.srlch", PlotStyle(SKY, "P", "-"), {"scagh": 5}, required_role="scagh"
    ),
    "ocmfh": MethodSpec(
        "OCMFH",
        "baselines.ocmfh",
        PlotStyle(BLUE, ">", "--"),
        {"scagh": 6},
        PublishedProtocol("learned", at=100, parameters={"as_released": True}),
        required_role="scagh",
    ),
    "rdmh": MethodSpec(
        "RDMH", "baselines.rdmh", PlotStyle(PINK, "v", "-"), {"scagh": 7}, required_role="scagh"
    ),
    "wash": MethodSpec(
        "WASH", "baselines.wash", PlotStyle(ORANGE, "^", "-"), {"scagh": 8}, required_role="scagh"
    ),
    "ath": MethodSpec(
        "ATH", "baselines.ath", PlotStyle(GREY, "2", ":"), {"scagh": 9}, _ENCODED, required_role="scagh"
    ),
    "cca": MethodSpec(
        "CCA", "baselines.cca", PlotStyle(BLACK, "x", ":"), {"vhc": 0}, _ENCODED, required_role="vhc"
    ),
    "scm": MethodSpec(
        "SCM", "baselines.scm", PlotStyle(PINK, "<", "--"), {"vhc": 1}, _ENCODED, required_role="vhc"
    ),
    "seph": MethodSpec(
        "SePH", "baselines.seph", PlotStyle(ORANGE, "p", "--"), {"vhc": 2}, _FUSED, required_role="vhc"
    ),
    "dlfh": MethodSpec("DLFH", "baselines.dlfh", PlotStyle(GREEN, "D", "-")),
    "mtfh": MethodSpec("MTFH", "baselines.mtfh", PlotStyle(GREEN, "s", "-.")),
    "batch": MethodSpec("BATCH", "baselines.batch", PlotStyle(SKY, "o", "-.")),
    "dsfh": MethodSpec("DSFH", "baselines.dsfh", PlotStyle(PINK, "D", "-.")),
    "classifier": MethodSpec(
        "Classifier", "baselines.classifier", PlotStyle(GREY, "^", "-."), is_control=True
    ),
    "dcmh": MethodSpec(
        "DCMH", "baselines.dcmh", PlotStyle(BLUE, "H", ":"), {"deep": 0}, _ENCODED, extras=("torch",)
    ),
    "prdh": MethodSpec(
        "PRDH", "baselines.dcmh", PlotStyle(ORANGE, "8", ":"), {"deep": 1}, _ENCODED, extras=("torch",)
    ),
    "dgcpn": MethodSpec(
        "DGCPN", "baselines.dgcpn", PlotStyle(PINK, "3", ":"), {"deep": 2}, _ENCODED, extras=("torch",)
    ),
    "srch": MethodSpec(
        "SRCH", "baselines.srch", PlotStyle(SKY, "4", ":"), {"deep": 3}, _ENCODED, required_role="deep"
    ),
}


def get_method_spec(name: str) -> MethodSpec:
    """Return the spec registered under a name, in any letter case."""
    spec = METHODS.get(str(name).lower())
    if spec is None:
        raise ValueError(f"unknown method {name!r}; the methods are {', '.join(METHODS)}")
    return spec


def get_method_name(method_class: type) -> str:
    """Return the name under which a class is registered."""
    for name, spec in METHODS.items():
        if spec.describes_class(method_class):
            return name
    label = method_class.__name__
    raise ValueError(f"{label} is not registered; call xm.register(name, {label}) first")


def list_table_methods(table: str) -> list[str]:
    """Return the names of the methods in a published table ("scagh", "vhc" or "deep"), in its row order."""
    names = [name for name, spec in METHODS.items() if table in spec.table_rows]
    if not names:
        raise ValueError(f"table must be 'scagh', 'vhc' or 'deep', not {table!r}")
    return sorted(names, key=lambda name: METHODS[name].table_rows[table])
