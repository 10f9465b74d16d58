"""All that the rest of the package knows about a model: the mixture, or the linear-Gaussian."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params, Point, Rows, Stats, Steps
from bayes_models.em.density import Density, Target
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import Columns
from bayes_models.priors.base import BOUNDARY as BOUNDARY
from bayes_models.priors.base import FIXED as FIXED
from bayes_models.support.aliases import Figure, Rng, Tensor

type Named = dict[str, np.ndarray]

NOT_IDENTIFIED, PRUNED = "not identified", "pruned"
# The dimension of a mixture's classes and of PCA's columns. ArviZ reserves the name "component".
CLASS = "latent"
WEIGHT, GROUP_WEIGHT = "sample_weight", "group_weight"
NO_ROWS = 0.01  # a count under this at the likelihood's maximum is on its way to zero
ROWS_IN_A_FIGURE = 3000  # more only overlap


class Statistic(NamedTuple):
    """A set of test quantities for a predictive check, one value per label."""

    name: str
    axis: str
    labels: list[str]
    values: np.ndarray
    reading: str
    is_ordered: bool = True
    hangs: bool = False  # as the frequencies of a rootogram


class Inputs(NamedTuple):
    """A graph's data: each array with its dims, and the labels of the dims that rows set."""

    arrays: dict[str, tuple[tuple[str, ...], np.ndarray]]
    coords: dict[str, np.ndarray]


class Description(NamedTuple):
    """The words of a report. A component leaves its ``priors`` to its parameters."""

    title: str
    model: list[str]
    coding: list[tuple[str, str]]
    figure_reading: str
    priors: Sequence[str] = ()


class Section(NamedTuple):
    """A part of a report."""

    heading: str
    text: str
    table: pd.DataFrame | None = None
    figure: Figure | None = None


type Move = Callable[[Density, np.ndarray], np.ndarray]  # of draws, in that density's coordinates


class Model[P: Params, R: Rows, S: Stats](Steps[P, R, S], Protocol):
    """One model, frozen with its data coding and priors.

    Parameters are in standardised units. ``draws`` are parameters with a leading axis, and
    ``Named`` values are the user's view of them, with that same axis.
    """

    kind: ClassVar[str]
    permutes: ClassVar[bool]  # whether its symmetry is a relabelling, or else a rotation

    @property
    def columns(self) -> Columns: ...

    @property
    def target(self) -> Target:
        """What the point estimate maximises."""

    @property
    def block_rows(self) -> int: ...

    @property
    def stored_names(self) -> tuple[str, ...]:
        """What a file calls each array of the parameters."""

    def from_stored(self, arrays: Named) -> P: ...

    def data_columns(self) -> dict[str, tuple[str, ...]]:
        """The names of the columns in each data argument of ``fit``."""

    def code(self, chunk: Chunk) -> Data: ...

    def prepare(self, data: Data) -> R:
        """The layout that the E step works on, row for row."""

    def blocks(self, source: Source) -> Blocks[R]:
        """All the data, in the smallest form that gives the same statistics."""

    def pointwise(self, params: P, rows: R) -> np.ndarray:
        """The log density of each row, or of each group."""

    def n_parameters(self) -> int: ...

    def bic_excess(self) -> float:
        """What BIC must add to p log N where the rows are too few for that approximation."""

    def density(self, point: Point[P, S], target: Target) -> Density: ...

    def dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of every named variable and of the observed one."""

    def coords(self) -> dict[str, list]: ...

    def limits(self) -> dict[str, tuple[float, float]]:
        """Of the variables that are shares, or positive."""

    def effects(self) -> list[str]:
        """The variables for which zero means no effect."""

    def named(self, draws: P, blocks: Blocks[R]) -> Named: ...

    def from_named(self, values: Named) -> P: ...

    def align(self, draws: P, point: Point[P, S]) -> P:
        """The draws, each moved on to ``point`` by a symmetry of the model."""

    def turns(self, draws: P, point: Point[P, S]) -> np.ndarray:
        """That symmetry of each draw, as the orthogonal matrix that multiplies its classes."""

    def moved(self, draws: P, point: Point[P, S], move: Move) -> P:
        """Aligned draws, after a change in unconstrained coordinates."""

    def unsure_share(self, draws: P) -> float:
        """The share of aligned draws that could nearly as well be aligned another way."""

    def caveats(self, point: Point[P, S], blocks: Blocks[R]) -> Named:
        """For some variables, a word on each entry whose standard error needs one."""

    def add_priors(self) -> dict[str, Tensor]:
        """Add the parameters to the current PyMC model, which has the ``coords``."""

    def add_graph(self, data: Data) -> None:
        """Add the priors, the data and the likelihood to the current PyMC model."""

    def inputs(self, data: Data) -> Inputs:
        """The graph's data. Groups are laid out by visit."""

    def graph_log_prior(self, params: P) -> float:
        """The graph's log prior, up to a constant."""

    def simulate(self, params: P, data: Data, rng: Rng) -> Data:
        """A replicate with the same predictors, groups and missing cells."""

    def complete(self, params: P, data: Data, rng: Rng) -> Data:
        """The rows with each missing cell drawn given the rest of its row."""

    def observed(self, data: Data) -> tuple[str, np.ndarray]:
        """The name and values of the observed variable, NaN where missing."""

    def decode(self, data: Data) -> tuple[list[str], np.ndarray]:
        """The names of the modelled columns, and complete rows as the user writes them."""

    def statistics(self, data: Data, observed: Data) -> list[Statistic]:
        """Test quantities of ``data``, chosen by looking at ``observed`` alone."""

    def describe(self) -> Description: ...

    def plot(self, estimates: Named, draws: P, data: Data | None) -> Figure:
        """The model's figure. A point estimate is a posterior of one draw."""
