"""Mixing weights for every mixture: constant, or a softmax of covariates (PRML 14.5.3)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from numbers import Integral
from typing import Literal, Self, cast

import numpy as np

from bayes_models.inference.model import BOUNDARY, CLASS, NO_ROWS, NOT_IDENTIFIED, Named
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Chunk, Data, units_of
from bayes_models.inputs.predictors import Predictors
from bayes_models.mixture import widening
from bayes_models.mixture.equations import Arrays, GateStats, Rows
from bayes_models.mixture.part import Fitted, Parameter, Part
from bayes_models.numerics.primitives import softmax
from bayes_models.numerics.tuples import add
from bayes_models.priors.constraints import LEAST_COUNT, Logits
from bayes_models.priors.normal import Affine, ZeroSumNormal, centred, contrasts
from bayes_models.priors.simplex import Shares
from bayes_models.support.options import listing

type Role = Literal["covariates", "X"]
type Label = int | str

VERSUS = "versus_first"  # the dimension of odds ratios
CONCENTRATION = 2.0  # one row in each class
_NEWTON_DAMPING = 1e-11  # gives a step where the likelihood is flat, and changes no other
_NO_CURVATURE = np.zeros(0)


@dataclass(frozen=True)
class Gate(Part[GateStats]):
    """Constant weights. ``covariates``, which are columns of the data argument ``role``, give it no
    term. A softmax's logits have the user's ``sd``, or else ``default_sd``, which can widen.
    The user may give the classes ``names``, and choose the ``reference`` of odds ratios."""

    n_components: int
    concentration: float = CONCENTRATION
    covariates: Predictors | None = None
    role: Role = "covariates"
    sd: float | None = None
    default_sd: float = 1.0
    names: tuple[str, ...] = ()
    reference: int = 0

    kind = "constant"

    @property
    def n_inputs(self) -> int:
        return 1 + len(self.covariates.names) if self.covariates else 1

    @property
    def labels(self) -> list[Label]:
        return [*(self.names or range(self.n_components))]

    def place_of(self, label: Label, option: str) -> int:
        """Of a class, by its name or its number."""
        if label in self.names:
            return self.labels.index(label)
        if isinstance(label, Integral) and 0 <= int(label) < self.n_components:
            return int(label)
        raise ValueError(
            f"{option} names {label!r}, but the classes are {listing(self.labels, 20)}."
        )

    def titles(self, noun: str) -> list[str]:
        return [*self.names] or [f"{noun} {k}" for k in range(self.n_components)]

    def declare(self) -> tuple[Parameter, ...]:
        return (Parameter("weights", Shares(self.concentration)),)

    def code(self, chunk: Chunk, groups: np.ndarray | None) -> np.ndarray | None:
        if chunk.covariates is not None and (self.covariates is None or self.role == "X"):
            raise ValueError("The model was fitted without covariates.")
        if self.covariates is None:
            return None
        if (given := getattr(chunk, self.role)) is None:
            names = listing(self.covariates.columns.names)
            raise ValueError(
                f"The model needs its covariates: {names}. scikit-learn's searches pass them on "
                "only after sklearn.set_config(enable_metadata_routing=True)."
            )
        pick = given.take_named if self.role == "X" else partial(given.select, role=self.role)
        numbers = self.covariates.numbers(table := pick(self.covariates.columns))
        if groups is not None:
            first, place = units_of(groups)
            table.refuse(
                numbers != numbers[first[place]],
                "unlike the first row of its group. A group has one class, so what predicts it "
                "must be constant within the group. Use the group's mean or first value, or leave "
                f"the column out of {'gate=' if self.role == 'X' else 'covariates'}",
            )
        return self.covariates.terms_at(numbers, table)

    def inputs(self, data: Data) -> np.ndarray:
        """Of shape (Q, n), or (1, 1) if they are alike for all rows."""
        return np.ones((1, 1))

    def shares(self, logits: np.ndarray, data: Data) -> np.ndarray:
        """Each row's prior class probabilities, of shape (K, n)."""
        return np.broadcast_to(softmax(logits @ self.inputs(data))[0], (len(logits), data.n_rows))

    def curvature(self, shares: np.ndarray, rows: Rows) -> np.ndarray:
        return _NO_CURVATURE

    def m_step(self, params: Arrays, stats: GateStats, priors: Sequence[Logits]) -> Arrays:
        log_sizes = np.log(stats.assigned + (priors[0].counts + LEAST_COUNT))  # 9.60, 14.38
        return (log_sizes - log_sizes.sum() / len(log_sizes),)

    def agreement(self, draws: Arrays, fitted: Fitted[GateStats]) -> np.ndarray:
        return fitted.stats.assigned @ draws[0].mT

    def smoothed(self) -> Self:
        return replace(self, concentration=CONCENTRATION, sd=None)

    def is_near_boundary(self, fitted: Fitted[GateStats]) -> bool:
        return False

    def caveats(self, fitted: Fitted[GateStats], limit: Fitted[GateStats]) -> Named:
        return {"weights": np.where(limit.stats.assigned[:, 0] < NO_ROWS, BOUNDARY, "")}

    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"weights": (CLASS,)}

    def coords(self) -> dict[str, list]:
        return {CLASS: self.labels}

    def named(self, logits: np.ndarray, blocks: Blocks[Rows]) -> Named:
        return self.parameters[0].named(logits)

    def equation(self) -> str:
        return "component ~ Categorical(weights)"


@dataclass(frozen=True)
class SoftmaxGate(Gate):
    kind = "softmax"

    @property
    def terms(self) -> Predictors:
        return cast(Predictors, self.covariates)

    @cached_property
    def spread(self) -> float:
        return self.sd or self.default_sd

    def declare(self) -> tuple[Parameter, ...]:
        terms = self.terms
        units = Affine(terms.to_user, terms.from_user, np.zeros(self.n_inputs), terms.varies)
        prior = ZeroSumNormal(np.full(self.n_inputs, self.spread), units)
        named: dict = {"intercept": "gate_intercept", "n_redundant": terms.n_redundant}
        return (Parameter("gate_coef", prior, "covariate", terms.names, **named),)

    def inputs(self, data: Data) -> np.ndarray:
        return self.terms.design(data.covariates)

    def curvature(self, shares: np.ndarray, rows: Rows) -> np.ndarray:
        """The softmax regression's Hessian (4.110), which only the M step needs."""
        inputs, shape = rows.gate_inputs, (len(shares), len(rows.gate_inputs))
        spread = (shares[:, None, :] * inputs).reshape(-1, inputs.shape[1])
        weighted, each = spread * rows.weights, np.arange(len(shares))
        curvature = -(weighted @ spread.T).reshape(*shape, *shape)
        curvature[each, :, each] += (weighted @ inputs.T).reshape(*shape, len(inputs))
        return curvature.reshape(len(spread), len(spread))

    def m_step(self, params: Arrays, stats: GateStats, priors: Sequence[Logits]) -> Arrays:
        """One Newton step, which the climb safeguards."""
        (logits,), total = params, stats.assigned[:, 0].sum()
        (pull, precision), each = priors[0].lines.near(logits), np.arange(len(logits))
        damping = _NEWTON_DAMPING * np.maximum(total, np.diag(stats.curvature))
        curvature = stats.curvature + np.diag(damping)
        curvature.reshape(logits.shape * 2)[each, :, each] += precision
        free, slope = _zero_sum(*logits.shape), stats.assigned - stats.expected + pull
        step = free @ np.linalg.solve(free.T @ curvature @ free, slope.ravel() @ free)
        return (centred(logits + step.reshape(logits.shape)),)

    def pulls(self, fitted: Fitted[GateStats]) -> bool:
        (logits,), stats = fitted
        return not self.sd and widening.pulls(logits.ravel(), stats.curvature, self.spread)

    def retuned(self, fitted: Fitted[GateStats], limit: Fitted[GateStats] | None) -> Self:
        if self.sd or limit is None:
            return self
        (logits,), stats = limit
        factor = widening.factor(logits.ravel(), stats.curvature, self.spread, widening.REGULAR_Z)
        return replace(self, default_sd=self.default_sd * factor)

    def units(self, fitted: Fitted[GateStats]) -> Named:
        (logits,), (assigned, _, curvature) = fitted
        per_row = np.diag(curvature).reshape(logits.shape).max(axis=0) / assigned[:, 0].sum()
        return {"gate_coef": widening.unit_sizes(np.abs(logits).max(axis=0), per_row)}

    def _axes(self, stats: GateStats) -> tuple[np.ndarray, np.ndarray]:
        """The curvatures of the zero-sum logits, and their directions as (axes, K, Q)."""
        free = _zero_sum(self.n_components, self.n_inputs)
        curvatures, axes = np.linalg.eigh(free.T @ stats.curvature @ free)
        return curvatures, (free @ axes).T.reshape(-1, *stats.assigned.shape)

    def is_near_boundary(self, fitted: Fitted[GateStats]) -> bool:
        return widening.may_hold(self._axes(fitted.stats)[0], self.spread)

    def caveats(self, fitted: Fitted[GateStats], limit: Fitted[GateStats]) -> Named:
        ((logits,), stats), terms = limit, self.terms
        curvatures, axes = self._axes(stats)
        along = (axes * logits).sum(axis=(1, 2))
        endless = axes[widening.is_endless(curvatures, along, stats.assigned[:, 0].sum())]

        def words(moves: np.ndarray) -> np.ndarray:
            is_moved = np.where(terms.moved_by(moves), BOUNDARY, "")
            return np.where(terms.is_collinear, NOT_IDENTIFIED, is_moved)

        return super().caveats(fitted, limit) | {
            "gate_intercept": words(endless)[:, 0],
            "gate_coef": words(endless)[:, 1:],
            "log_odds_ratio": words(self.log_odds_ratios(endless))[:, 1:],
        }

    def notes(self, fitted: Fitted[GateStats]) -> list[str]:
        return self.terms.notes(self.role) if self.role == "covariates" else []

    def dims(self) -> dict[str, tuple[str, ...]]:
        ratios = {"log_odds_ratio": (VERSUS, "covariate")}
        return super().dims() | self.parameters[0].dims | ratios

    def coords(self) -> dict[str, list]:
        others = self.labels
        reference = others.pop(self.reference)
        pairs = [f"{label} vs {reference}" for label in others]
        return super().coords() | {"covariate": self.terms.names, VERSUS: pairs}

    def log_odds_ratios(self, slopes: np.ndarray) -> np.ndarray:
        """(..., K, any) to (..., K - 1, any)."""
        return np.delete(slopes - slopes[..., [self.reference], :], self.reference, axis=-2)

    def named(self, logits: np.ndarray, blocks: Blocks[Rows]) -> Named:
        """``weights`` are the shares averaged over the training rows, or groups."""
        totals = blocks.reduce(partial(_total_shares, logits), add)
        own = super().named(logits, blocks)
        ratios = self.log_odds_ratios(own["gate_coef"])
        return {"weights": totals / totals.sum(-1, keepdims=True), **own, "log_odds_ratio": ratios}

    def equation(self) -> str:
        return "component ~ Categorical(softmax(gate_intercept + gate_coef · covariates))"


@lru_cache(maxsize=32)
def _zero_sum(n_classes: int, n_inputs: int) -> np.ndarray:
    """An orthonormal basis of the flattened logits."""
    return np.kron(contrasts(n_classes), np.eye(n_inputs))


def _total_shares(logits: np.ndarray, rows: Rows) -> np.ndarray:
    return np.array([softmax(draw @ rows.gate_inputs)[0] @ rows.weights for draw in logits])
