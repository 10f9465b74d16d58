"""Format 2: every key of a saved file's JSON. docs/data.md describes the arrays beside it.

Records are copied to and from the classes of the same name by attribute. When an attribute is
renamed, its key stays, through ``msgspec.field(name=...)``. To add to the format, add a kind, or a
key whose default means what the file meant without it. Defaults are not written, so an earlier
release opens every file that it can represent, and refuses the others.
"""

from typing import Literal

from msgspec import Struct

VERSION = 2

type Levels = tuple[tuple[bool | int | float | str, ...], ...]
type Numbers = tuple[float, ...]
type Words = tuple[str, ...]


class Record(Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Tagged(Record):
    """One of ``KINDS``, or a user's own component with the fields of its dataclass."""

    kind: str
    fields: dict[str, object]


class Prior(Record):
    name: str
    parameters: dict[str, object]


type Stated = tuple[tuple[str, Prior], ...]


class Columns(Record):
    names: Words
    named: bool


class Days(Record):
    position: int
    since: str = ""
    order: Literal["", "dmy", "mdy", "ymd"] = ""


class Expansion(Record):
    text: str
    names: Words
    owners: Words
    state: str
    ranges: tuple[tuple[float, float], ...]


class Predictors(Record):
    columns: Columns
    levels: Levels
    degree: int
    center: Numbers
    scale: Numbers
    term_center: Numbers
    term_scale: Numbers
    collinear: Words = ()
    n_redundant: int = 0
    merges: Words = ()
    wild_cells: Words = ()
    basis: tuple[Numbers, ...] = ()
    days: tuple[Days, ...] = ()
    formula: Expansion | None = None
    shared: tuple[int, ...] = ()
    n_pooled: int = 0


class Gate(Record):
    n_components: int
    concentration: float
    default_sd: float
    sd: float | None = None
    covariates: Predictors | None = None
    role: Literal["covariates", "X"] = "covariates"
    names: Words = ()
    reference: int = 0
    stated: Stated = ()


class ItemCoding(Record):
    levels: Levels
    threshold: float | None = None
    merges: Words = ()


class Categorical(Record):
    columns: Columns
    coding: ItemCoding
    concentration: Numbers = ()
    rates: Numbers = ()
    stated: Stated = ()
    shortfall: tuple[int, int] | None = None


class LinePrior(Record):
    noise_count: float
    intercept: float | None = None
    coef: float | None = None
    noise: float | None = None
    location: float | None = None
    scale: float | None = None


class Ties(Record):
    value: float
    share: float
    step: float
    least_sigma: float
    are_heavy: bool


class Component(Record, kw_only=True):
    columns: Columns
    stated: Stated = ()
    shortfall: tuple[int, int] | None = None


class Regression(Component, kw_only=True):
    predictors: Predictors
    y_name: str
    location: float
    scale: float
    noise: Literal["shared", "component"]
    prior: LinePrior
    line_widening: float = 1.0
    wild_cells: Words = ()


class Linear(Regression, kw_only=True):
    fitted_noise: float
    ties: Ties | None = None
    is_floored: bool = False


class CountLines(Regression, kw_only=True):
    spread: float
    mean: float
    exposure_name: str | None = None


class BinomialLines(CountLines, kw_only=True):
    coding: ItemCoding | None = None


class Measurements(Component, kw_only=True):
    center: Numbers
    scale: Numbers
    spread: Numbers
    noise: Literal["shared", "component"]
    fitted_noise: Numbers
    ties: tuple[Ties | None, ...]
    is_floored: tuple[bool, ...]
    wild_cells: Words = ()


class Poisson(Component, kw_only=True):
    means: Numbers
    sds: Numbers
    wild_cells: Words = ()


class NegativeBinomial(Poisson, kw_only=True):
    reach: tuple[Numbers, ...]


class Distribution(Record):
    name: str
    priors: dict[str, Prior]
    fixed: dict[str, float]


class Custom(Component, kw_only=True):
    distribution: Distribution
    label: str
    medians: Numbers
    sds: Numbers
    steps: Numbers
    reach: tuple[Numbers, ...]
    wild_cells: Words = ()


class Mixture(Record):
    columns: Columns
    gate: Tagged
    components: tuple[Tagged, ...]
    target: Literal["map", "ml"]
    is_grouped: bool = False


class PCAPrior(Record):
    center: float
    loadings: float
    noise: float
    location: float | None = None
    scale: float | None = None


class LinearGaussian(Record):
    columns: Columns
    size: int
    ard: bool
    location: Numbers
    scale: float
    count: float
    prior: PCAPrior
    rank: int
    shrinks: bool = True
    is_variational: bool = False
    stated: Stated = ()


class Design(Record):
    roles: Words
    sizes: tuple[int, ...]
    weight_effect: float


class Outcome(Record):
    """A restart is its objective, log-likelihood and iterations, and whether it was polished,
    reached the best optimum and was independent."""

    estimator: str
    options: dict[str, object]
    seed: int
    count: float
    log_likelihood: float
    history: Numbers
    converged: bool
    restarts: tuple[tuple[float, float, int, bool, bool, bool], ...] = ()
    problems: Words = ()
    notes: Words = ()
    subclass: str = ""
    n_dropped: int = 0
    n_given: int = 0
    design: Design | None = None


class Extension(Record):
    """Of draws from a user's own graph."""

    prefix: str = ""
    lines: Words = ()
    asymmetry: str = ""
    notes: Words = ()


class Sampling(Record):
    settings: dict[str, object]
    rival_gaps: list[float]
    rival_difference: str = ""
    extension: Extension | None = None


class Contents(Record):
    """``gaps`` say how far below the best each of the other saved optima is."""

    model: Tagged
    outcome: Outcome
    gaps: Numbers = ()
    sampling: Sampling | None = None


KINDS: dict[str, type[Record]] = {"mixture": Mixture, "linear_gaussian": LinearGaussian}
KINDS |= {"constant": Gate, "softmax": Gate}
KINDS |= dict.fromkeys(["bernoulli", "binary", "categorical", "ordinal"], Categorical)
KINDS |= {"linear": Linear, "student_linear": Linear, "binomial_lines": BinomialLines}
KINDS |= {"poisson_lines": CountLines, "negative_binomial_lines": CountLines}
KINDS |= {"gaussian": Measurements, "student_t": Measurements, "distribution": Custom}
KINDS |= {"poisson": Poisson, "negative_binomial": NegativeBinomial}
