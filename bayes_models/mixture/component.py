"""A component: K copies of one distribution over some columns. See docs/architecture.md."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bayes_models.inference.model import Description, Statistic
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Cells, Chunk, Data, Terms
from bayes_models.inputs.moments import Moments
from bayes_models.inputs.source import rows_per_block
from bayes_models.inputs.table import Columns
from bayes_models.mixture.classes import Classes
from bayes_models.mixture.equations import Arrays, ComponentRows
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Fitted, Part
from bayes_models.support.aliases import Axes, Figure, Rng, Tensor
from bayes_models.support.options import own_stream

type Weighted[R] = tuple[R, np.ndarray]  # rows, and the weight of each

_DRAWS_FOR_A_MEAN = 10_000  # which is then within about a hundredth of an sd


class Scene(NamedTuple):
    """What a figure can show. A point estimate is a posterior of one draw."""

    draws: Arrays
    classes: Classes
    cells: Cells | None
    responsibilities: Callable[[], np.ndarray]  # of those cells' rows, (n, K)
    draw_gate: Callable[[Axes], None] | None


class Among[R](NamedTuple):
    """Ungrouped rows, and what the mixture's other parts add to their log density (K, n)."""

    rows: R
    weights: np.ndarray
    log_rest: np.ndarray


@dataclass(frozen=True)
class Component[R: ComponentRows, S](Part[S]):
    """Reads the ``columns`` of X into rows ``R``. Only the abstract methods must be written."""

    columns: Columns
    # The number of parameters and how many the data determine, if a mixture of this alone has more.
    shortfall: tuple[int, int] | None = field(default=None, kw_only=True)

    observed_name: ClassVar[str] = "X"
    exposure: ClassVar[str] = ""  # the data argument that the last of its terms holds, if any
    by_column: ClassVar[bool] = False  # whether a panel for each column is its own figure too
    is_discrete: ClassVar[bool] = False
    has_far_rows: ClassVar[bool] = False  # which ``influence`` then measures
    n_steps: ClassVar[int] = 1  # M steps that roughly fit it to given rows

    @abstractmethod
    def code(self, chunk: Chunk) -> Cells:
        """Check and code some rows. ``chunk.X`` holds just this component's columns."""

    @abstractmethod
    def prepare(self, cells: Cells) -> R: ...

    @abstractmethod
    def draw_starts(self, pooled: Arrays, by_gate: Sequence[bool], rng: Rng) -> Iterable[Arrays]:
        """A random start around the one-class fit for each entry of ``by_gate``. Where that is
        true a random gate splits the rows, so the classes may start alike."""

    @abstractmethod
    def draw(self, params: Arrays, terms: Terms, labels: np.ndarray, rng: Rng) -> np.ndarray:
        """Coded values (n, outcomes) for rows of the given classes."""

    @abstractmethod
    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        """The graph's log density (n, K) of ``values`` (n, outcomes), NaN where missing.
        ``params`` and ``terms`` are in the user's units."""

    @abstractmethod
    def describe(self, gate: Gate) -> Description: ...

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The names of the values that it models."""
        return self.columns.names

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Coded values as the user writes them."""
        return np.nan_to_num(values).astype(int) if self.is_discrete else values

    def levels_of(self, column: int) -> Sequence:
        """Of an outcome that is coded by level."""
        return ()

    def expected(self, params: Arrays) -> np.ndarray:
        """What is averaged over classes (K, any) to fill a cell. By default, simulated means."""
        each = np.arange(len(params[0]))[:, None].repeat(_DRAWS_FOR_A_MEAN, axis=1)
        # One stream for all, so that a class's mean does not depend on its place.
        return np.array([self.draw(params, None, k, own_stream(0)).mean(axis=0) for k in each])

    def best_guess(self, expected: np.ndarray) -> np.ndarray:
        """Coded values (n, outcomes), from each row's average of ``expected``."""
        return expected.round() if self.is_discrete else expected

    def averages(self, params: Arrays) -> np.ndarray:
        """The mean of each outcome in each class."""
        return self.expected(params)

    def profile(self, params: Arrays) -> np.ndarray:
        """What describes each class (K, any), with a column for each of ``profile_rows``."""
        return self.averages(params)

    def profile_rows(self) -> list[tuple[str, object]]:
        return [(name, "mean") for name in self.outcomes]

    @property
    def terms_dim(self) -> str:
        """Of any ``terms``. By default that of the first parameter, which holds their slopes."""
        return self.parameters[0].dim or "term"

    def user_terms(self, terms: np.ndarray) -> np.ndarray:
        """Coded terms in the user's units, as the graph has them."""
        return terms

    def coded_terms(self, terms: np.ndarray) -> np.ndarray:
        """The inverse of ``user_terms``."""
        return terms

    def statistics(self, cells: Cells, observed: Cells) -> list[Statistic]:
        """Test quantities of ``cells``, chosen by looking at ``observed`` alone."""
        moments, names = Moments.of(cells.values, np.ones(len(cells.values))), list(self.outcomes)
        reading = "A column that is more spread than its replicates needs more classes."
        return [
            Statistic("Mean of each column", "mean", names, moments.mean, ""),
            Statistic("Spread of each column", "standard deviation", names, moments.sd(), reading),
        ]

    def plot(self, scene: Scene) -> Figure:
        """By default, the first parameter's value in each class."""
        from bayes_models.mixture.plots import plot_profiles

        first = self.parameters[0]
        labels = [*filter(None, [first.intercept]), *first.labels] or [first.name]
        sampled = first.prior.to_user(scene.draws[0])
        return plot_profiles(sampled, labels, first.name, scene.classes, scene.draw_gate)

    def informed(self, sample: Data, blocks: Blocks[Weighted[R]], gate: Gate) -> Self:
        """With what its priors and checks take from a sample, or from all rows and weights."""
        return self

    # For speed.

    @property
    def repeats_rows(self) -> bool:
        """Whether equal rows are common enough to be worth counting."""
        return False

    @property
    def repays_compiling(self) -> bool:
        return False

    def block_rows(self, n_classes: int, n_inputs: int) -> int:
        return rows_per_block(len(self.columns.names) + n_classes * (1 + n_inputs))

    # For the search.

    def first_guess(self, flat: Arrays) -> Arrays:
        """Where the one-class fit begins, if it takes more than one step."""
        return flat

    @property
    def rows_per_seed(self) -> int:
        """How many rows fix one class."""
        return 1

    def places(self, rows: R) -> np.ndarray | None:
        """Standardised coordinates (any, n) in which classes may lie apart although no random
        parameters would part them."""
        return None

    def through_rows(self, like: Arrays, rows: R, picks: np.ndarray, rng: Rng) -> Arrays | None:
        """Each class moved on to the rows that it ``picks``. None takes an M step on them."""
        return None

    def own_moves(self, params: Arrays, among: Among[R], rng: Rng) -> list[Arrays]:
        """Jumps from an optimum that only this component can propose."""
        return []

    def influence(self, cells: Cells) -> np.ndarray | float:
        """How far each row lies from the rest, as a mean square of standardised values."""
        return 0.0

    def trust(self, rows: R) -> np.ndarray | float:
        """A factor on each row's weight that keeps far rows from sizing the starts."""
        return 1.0

    # Against a collapse.

    def guarded(self) -> Self:
        """With any bound that the search needs."""
        return self

    def released(self, fitted: Fitted[S], limit: Callable[[Self], Fitted[S]]) -> Self:
        """Without a bound that the fit does not need. ``limit`` climbs the likelihood alone."""
        return self

    def is_degenerate(self, fitted: Fitted[S]) -> bool:
        """Whether a maximum of the likelihood must rank below all others."""
        return False

    def problems(self, fitted: Fitted[S]) -> list[str]:
        """Warnings that cast doubt on the whole fit."""
        return []


def cellwise_logp(distribution: Tensor, values: Tensor, valid: np.ndarray | int = 1) -> Tensor:
    """For a PyMC ``.dist`` whose shape broadcasts to (n, K, outcomes). Missing cells drop out,
    for which a ``valid`` value stands in."""
    import pymc as pm
    from pytensor.tensor import isnan

    seen = ~isnan(values)[:, None, :]
    log_cells = pm.logp(distribution, pm.math.where(seen, values[:, None, :], valid))
    return pm.math.where(seen, log_cells, 0).sum(axis=-1)


def describe_columns(component: Component, gate: Gate, family: str, law: str) -> Description:
    n = gate.n_components
    return Description(
        title=f"{family} mixture with {n} class{'es' * (n > 1)}",
        model=[f"each {family} column ~ {law}, independently"],
        coding=[(name, family) for name in component.outcomes],
        figure_reading="",
    )


def one_hot(picks: np.ndarray, n_rows: int) -> np.ndarray:
    """Responsibilities that give each class the rows that it picks."""
    chosen = np.zeros((len(picks), n_rows))
    np.put_along_axis(chosen, picks, 1, axis=1)
    return chosen
