"""All that the rest of the package knows about a model family."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from bayes_models.em.climb import Params, Point, Rows, Steps
from bayes_models.em.density import Density, Target
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import Columns

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

type Named = dict[str, np.ndarray]

BOUNDARY = "on a boundary"
NOT_IDENTIFIED = "not identified"
FIXED = "held fixed"
PRUNED = "pruned"


class Statistic(NamedTuple):
    """A family of test quantities for a predictive check, one value per label."""

    name: str
    axis: str
    labels: list[str]
    values: np.ndarray
    reading: str
    is_ordered: bool = True


class Description(NamedTuple):
    """The words of a report."""

    title: str
    model: list[str]
    priors: list[str]
    coding: list[tuple[str, str]]
    figure_reading: str


class Family(Steps, Protocol):
    """One model, frozen with its data coding and priors.

    ``Params`` are in standardised units. ``draws`` are ``Params`` with a leading axis, and
    ``Named`` values are the user's view of them, with that same axis.
    """

    @property
    def columns(self) -> Columns: ...

    @property
    def target(self) -> Target:
        """What the point estimate maximises."""

    @property
    def block_rows(self) -> int: ...

    def data_columns(self) -> dict[str, tuple[str, ...]]:
        """The names of the columns in each data argument of ``fit``."""

    def code(self, chunk: Chunk) -> Data: ...

    def prepare(self, data: Data) -> Rows:
        """The layout that the E step works on, row for row."""

    def blocks(self, source: Source) -> Blocks[Rows]:
        """All the data, in the smallest form that gives the same statistics."""

    def pointwise(self, params: Params, rows: Rows) -> np.ndarray:
        """The log density of each row, or of each group."""

    def n_parameters(self, params: Params) -> int: ...

    def bic_excess(self) -> float:
        """What BIC must add to p log N where the rows are too few for that approximation."""

    def density(self, point: Point, target: Target) -> Density: ...

    def dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of every named variable and of the observed one."""

    def coords(self) -> dict[str, list]: ...

    def named(self, draws: Params, blocks: Blocks[Rows]) -> Named: ...

    def from_named(self, values: Named) -> Params: ...

    def align(self, draws: Params, point: Point) -> Params:
        """The draws, each moved on to ``point`` by a symmetry of the model."""

    def unsure_share(self, draws: Params) -> float:
        """The share of aligned draws that could nearly as well be aligned another way."""

    def caveats(self, point: Point, blocks: Blocks[Rows]) -> Named:
        """For some variables, a word on each entry whose standard error needs one."""

    def graph(self, data: Data) -> "pm.Model": ...

    def free_values(self, params: Params) -> Named:
        """The values of the graph's free variables."""

    def graph_log_prior(self, params: Params) -> float:
        """The graph's log prior, up to a constant."""

    def simulate(self, params: Params, data: Data, rng: np.random.Generator) -> Data:
        """A replicate with the same predictors, groups and missing cells."""

    def complete(self, params: Params, data: Data, rng: np.random.Generator) -> Data:
        """The rows with each missing cell drawn given the rest of its row."""

    def observed(self, data: Data) -> tuple[str, np.ndarray]:
        """The name and values of the observed variable, NaN where missing."""

    def statistics(self, data: Data, observed: Data) -> list[Statistic]:
        """Test quantities of ``data``, chosen by looking at ``observed`` alone."""

    def describe(self) -> Description: ...

    def plot(self, estimates: Named, draws: Params, data: Data | None) -> "Figure":
        """The family's figure. A point estimate is a posterior of one draw."""
