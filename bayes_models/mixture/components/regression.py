"""What every response has in common: a linear predictor with its prior, its checks and figure."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self, cast

import numpy as np

from bayes_models.inference.model import BOUNDARY, NOT_IDENTIFIED, Description, Named, Statistic
from bayes_models.inputs.data import Cells, Chunk, Terms
from bayes_models.inputs.predictors import Predictors
from bayes_models.inputs.source import rows_per_block
from bayes_models.mixture import widening
from bayes_models.mixture.component import Component, Scene
from bayes_models.mixture.components import line_checks, line_moves
from bayes_models.mixture.components.noise import FEW
from bayes_models.mixture.equations import Arrays, ComponentRows
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Fitted, Parameter
from bayes_models.priors.constraints import LEAST_COUNT, Pooled
from bayes_models.priors.normal import Affine, Normal
from bayes_models.support.aliases import Figure, Rng, Tensor

type Sharing = Literal["shared", "component"]

_LINE_SD = 2.5  # weak on standardised terms, after Gelman and others (2008)
_MOST_SEED_ROWS = 20  # more rows seldom all come from one line
_LEAST_SUPPORT = 1e-9  # in rows; a direction with less is one that a line has not seen
_BLOCK_CELLS = 180_000  # measured best for the compiled E step
_DAMPING, _COLLINEAR_DAMPING = 1e-14, 1e-9  # just over rounding, in float64 and in float32 data


@dataclass(frozen=True)
class LinePrior:
    """The keys of ``prior``. Without ``intercept`` or ``coef``, the terms are whitened and the sds
    grow until they leave the estimate to the data. Without ``noise``, it is the fit's own."""

    intercept: float | None = None
    coef: float | None = None
    noise: float | None = None
    noise_count: float = 1.0
    location: float | None = None
    scale: float | None = None

    @property
    def by_bulk(self) -> bool:
        """The keys for the lines are stated in units of y's sd, and at the plain means."""
        return self.intercept is None and self.coef is None


class Unseen(NamedTuple):
    """Rows that lack y have a density of 1 under every line. Predictions meet them; fits do not."""

    rows: ComponentRows
    is_missing: np.ndarray

    def log_density(self, params: Arrays) -> tuple[np.ndarray, None]:
        return np.where(self.is_missing, 0, self.rows.log_density(params)[0]), None


@dataclass(frozen=True)
class Regression[R: ComponentRows, S](Component[R, S]):
    """The linear predictor is standardised by ``location`` and ``scale``. Its coefficients are the
    first parameter, and the statistics have ``sizes``."""

    predictors: Predictors
    y_name: str
    location: float
    scale: float
    noise: Sharing
    prior: LinePrior
    line_widening: float = 1.0
    wild_cells: tuple[str, ...] = ()
    n_rows: int = field(default=0, compare=False)

    observed_name, terms_dim, has_far_rows = "y", "term", True
    title: ClassVar[str] = ""
    _least_z: ClassVar[float] = 0.0  # of an estimate that the default prior must widen for

    @abstractmethod
    def rows_of(self, design: np.ndarray, y: np.ndarray, terms: np.ndarray) -> R: ...

    @abstractmethod
    def curvatures(self, fitted: Fitted[S]) -> np.ndarray:
        """Of Q in each class's coefficients."""

    @abstractmethod
    def working(self, rows: R) -> line_moves.Points:
        """The rows, with y on the standardised scale of the linear predictor."""

    @abstractmethod
    def distribution(self, line: Tensor, others: Sequence[Tensor], exposure: Tensor) -> Tensor:
        """PyMC's, of shape (n, K), given the linear predictor and the other parameters as rows."""

    @abstractmethod
    def interval(self, shares: np.ndarray, params: Arrays, terms: Terms, prob: float) -> np.ndarray:
        """Of the mixture with ``shares`` (K, n), whose classes may come from many draws."""

    @abstractmethod
    def equation(self, line: str, each: str) -> str:
        """``each`` follows the name of a parameter that ``noise`` governs."""

    @cached_property
    def width(self) -> int:
        return 1 + len(self.predictors.names)

    @property
    def default_sd(self) -> float:
        return _LINE_SD * self.line_widening

    @cached_property
    def _shared(self) -> tuple[int, ...]:
        return tuple(1 + place for place in self.predictors.shared)

    def declare(self) -> tuple[Parameter, ...]:
        terms, scale, shift = self.predictors, self.scale, self.location * np.eye(1, self.width)[0]
        sds = np.array([sd or self.default_sd for sd in (self.prior.intercept, self.prior.coef)])
        units = Affine(scale * terms.to_user, terms.from_user / scale, shift, terms.varies)
        prior = Normal(sds.repeat([1, self.width - 1]), units, self._shared)
        named: dict = {"n_redundant": terms.n_redundant, "n_pooled": terms.n_pooled}
        return (Parameter("coef", prior, "term", terms.names, intercept="intercept", **named),)

    @property
    def outcomes(self) -> tuple[str, ...]:
        return (self.y_name,)

    def profile(self, params: Arrays) -> np.ndarray:
        pairs = zip(self.parameters, params, strict=True)
        return np.hstack([each.prior.to_user(value) for each, value in pairs])

    def profile_rows(self) -> list[tuple[str, object]]:
        names = ["intercept", *self.predictors.names, *(each.name for each in self.parameters[1:])]
        return [(self.y_name, name) for name in names]

    def terms_of(self, chunk: Chunk) -> np.ndarray:
        for role in {"offset", "trials"} - {self.exposure}:
            if getattr(chunk, role) is not None:
                raise ValueError(f"The model was fitted without {role}.")
        return self.predictors.code(chunk.X)

    def user_terms(self, terms: np.ndarray) -> np.ndarray:
        return self.predictors.user_terms(terms)

    def coded_terms(self, terms: np.ndarray) -> np.ndarray:
        return self.predictors.coded_terms(terms)

    def prepare(self, cells: Cells) -> R:
        y, design = cells.values[:, 0], self.predictors.design(cells.terms)
        if not (is_missing := np.isnan(y)).any():
            return self.rows_of(design, y, np.asarray(cells.terms))
        rows = self.rows_of(design, np.where(is_missing, 0, y), np.asarray(cells.terms))
        return cast(R, Unseen(rows, is_missing))

    def lines(self, coef: np.ndarray, terms: Terms) -> np.ndarray:
        """Each class's linear predictor in the user's units, of shape (K, n)."""
        by_term = self.scale * coef @ self.predictors.whitening
        return (
            self.location + by_term[:, :1] + by_term[:, 1:] @ self.predictors.standardised(terms).T
        )

    def means(self, coef: np.ndarray, terms: Terms) -> np.ndarray:
        """Of y in each class."""
        return self.lines(coef, terms)

    def damped(self, curvatures: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        damping = _COLLINEAR_DAMPING if self.predictors.n_redundant else _DAMPING
        lengths = np.maximum(curvatures.diagonal(axis1=1, axis2=2), sizes[:, None])
        return curvatures + (damping * lengths + LEAST_COUNT)[:, :, None] * np.eye(self.width)

    def scattered(self, coef: np.ndarray, reach: float, rng: Rng) -> np.ndarray:
        moves = rng.normal(0, reach, coef.shape)
        moves[:, self._shared] = 0
        return coef + moves

    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        (lines, *others), is_missing = params, pt.isnan(values)
        line = lines[:, 0] + (terms[:, :-1] if self.exposure else terms) @ lines[:, 1:].T
        law = self.distribution(line, [each.T for each in others], terms[:, -1:])
        return pt.where(is_missing, 0, pm.logp(law, pt.where(is_missing, 0, values)))

    def smoothed(self) -> Self:
        return replace(self, prior=LinePrior())

    def _default_lines(self, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients with a default prior, and their curvature, where rows are to spare."""
        prior, ample = self.prior, fitted.stats.sizes > FEW * self.width
        default = np.repeat([not prior.intercept, not prior.coef], [1, self.width - 1])
        return (fitted.params[0] * default * (not prior.scale))[ample], self.curvatures(fitted)[
            ample
        ]

    def pulls(self, fitted: Fitted[S]) -> bool:
        return widening.pulls(*self._default_lines(fitted), self.default_sd)

    def retuned(self, fitted: Fitted[S], limit: Fitted[S] | None) -> Self:
        if limit is None:
            return self
        factor = widening.factor(*self._default_lines(limit), self.default_sd, self._least_z)
        return replace(self, line_widening=self.line_widening * factor)

    def coef_units(self, sds: np.ndarray) -> Named:
        lines = self.parameters[0].prior.under("ml", len(sds))
        return {"coef": lines.pack(sds) if isinstance(lines, Pooled) else sds}

    def block_rows(self, n_classes: int, n_inputs: int) -> int:
        return rows_per_block(self.width + n_classes * (1 + n_inputs), _BLOCK_CELLS)

    @property
    def rows_per_seed(self) -> int:
        return min(self.width - len(self._shared), _MOST_SEED_ROWS)

    def places(self, rows: R) -> np.ndarray:
        design, y = self.working(rows)
        return np.vstack([design[1:], y])

    def through_rows(self, like: Arrays, rows: R, picks: np.ndarray, rng: Rng) -> Arrays:
        return line_moves.through_rows(like[0], self.working(rows), picks, self._shared), *like[1:]

    def notes(self, fitted: Fitted[S]) -> list[str]:
        return [*self.wild_cells, *self.predictors.notes("predictors")]

    def line_caveats(self, grams: np.ndarray, is_endless: np.ndarray) -> Named:
        """``grams`` measure what each class has seen of the terms."""
        is_shared = np.isin(range(self.width), self._shared)
        lengths, axes = np.linalg.eigh(grams + grams.sum(axis=0) * np.outer(is_shared, is_shared))
        blind = (axes * (lengths < _LEAST_SUPPORT)[:, None, :]).transpose(2, 0, 1)
        unknown = self.predictors.moved_by(blind) | self.predictors.is_collinear
        words = np.where(unknown, NOT_IDENTIFIED, np.where(is_endless, BOUNDARY, ""))
        return {"intercept": words[:, 0], "coef": words[:, 1:]}

    def statistics(self, cells: Cells, observed: Cells) -> list[Statistic]:
        return line_checks.conditional_statistics(cells, self.predictors, self.y_name)

    def points(self, cells: Cells) -> tuple[np.ndarray, str]:
        """y on the scale of the linear predictor, and the name of what the figure shows."""
        return cells.values[:, 0], self.y_name

    def shown(self, line: np.ndarray) -> np.ndarray:
        """From that scale to the figure's."""
        return line

    def plot(self, scene: Scene) -> Figure:
        from bayes_models.mixture.components.line_plot import Response, plot_lines

        if not self.predictors.names:
            return super().plot(scene)
        cells = scene.cells or Cells(np.zeros((0, 1)), np.zeros((0, self.width)))
        return plot_lines(
            scene, self.predictors, Response(self.lines, self.shown, *self.points(cells))
        )

    def describe(self, gate: Gate) -> Description:
        n, kind = gate.n_components, "expert" if gate.n_inputs > 1 else "regression"
        line, terms = "intercept[component] + coef[component] · terms", self.predictors
        shared = ", ".join(terms.names[place] for place in terms.shared)
        return Description(
            title=f"Mixture of {n} {self.title}{kind}{'s' * (n > 1)}",
            model=[
                f"{self.y_name} ~ {self.equation(line, '[component]' * (self.noise != 'shared'))}",
                *[f"all components share the coef of {shared}"] * bool(shared),
            ],
            coding=[(self.y_name, "response"), *terms.describe("predictor")],
            figure_reading="Each line is one component, and each point takes the colour of the "
            "components that explain it; a blend marks a point that could belong to either.",
        )
