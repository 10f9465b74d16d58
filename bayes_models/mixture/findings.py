"""The results of a three-step analysis, as the tables of a paper."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd

from bayes_models.inference.intervals import Estimate, as_ratios, stating
from bayes_models.inference.model import BOUNDARY, NOT_IDENTIFIED
from bayes_models.inputs.external import Outcome, Regressors
from bayes_models.mixture.three_step import Assignment, Logits, Means
from bayes_models.priors.normal import contrasts
from bayes_models.support.aliases import Figure


@dataclass(frozen=True, repr=False)
class Finding:
    """``statistic``, ``df`` and ``p_value`` are Wald's test that the classes do not differ. It used
    ``n_rows`` rows or groups, and ``n_missing`` lacked a value. From a posterior, ``draws`` has a
    column for each row of ``table``."""

    title: str
    table: pd.DataFrame
    statistic: float
    df: int
    p_value: float
    n_rows: int
    n_missing: int
    draws: pd.DataFrame | None
    _classes: Sequence[str] = field(kw_only=True)  # as a legend has them

    def __str__(self) -> str:
        return f"{self.title}\n{self.table.to_string(float_format='{:.4g}'.format)}\n{self.words()}"

    __repr__ = __str__

    def words(self) -> str:
        """The test and the rows, in a sentence."""
        test = f"Wald = {self.statistic:.4g} on {self.df} df, p = {self.p_value:.2g}"
        return f"{test}. {self.n_rows:,} used; {self.n_missing:,} left out for a missing value."

    def _repr_html_(self) -> str:
        from bayes_models.report.cards import bullet_list, table_card

        return table_card(self.title, self.table, bullet_list([self.words()]), 100)


@dataclass(frozen=True, repr=False)
class OutcomeByClass(Finding):
    """``table`` has each class's mean or proportion, and ``contrasts`` each pair's difference."""

    contrasts: pd.DataFrame

    def plot(self) -> Figure:
        """Each class's estimate and interval."""
        from bayes_models.mixture.paper_plots import plot_estimates

        return plot_estimates(self.table, self._classes, range(len(self._classes)), self.title)


@dataclass(frozen=True, repr=False)
class ClassRegression(Finding):
    """``table`` has odds ratios against the reference class, and ``tests`` one for each column."""

    tests: pd.DataFrame
    _others: Sequence[int] = field(kw_only=True)

    def plot(self) -> Figure:
        """Each odds ratio and its interval."""
        from bayes_models.mixture.paper_plots import plot_estimates

        return plot_estimates(self.table, self._classes, self._others, self.title, are_ratios=True)


def _counts(second: Assignment, kept: np.ndarray) -> tuple[int, int]:
    counts = np.ones(len(kept)) if second.first.design else second.rows.weights
    return round(counts[kept].sum()), round(counts[~kept].sum())


def _draws(found: Estimate, index: pd.Index) -> pd.DataFrame | None:
    return None if found.draws is None else pd.DataFrame(found.draws, columns=index)


def outcome_by_class(second: Assignment, outcome: Outcome, prob: float) -> OutcomeByClass:
    (name, values, levels, kept), gate, design = (
        outcome,
        second.first.model.gate,
        second.first.design,
    )
    step = Means(second.assigned[kept], second.rows.weights[kept], values)
    if (sizes := np.diag(step.curvature(np.zeros(0), second.errors))).min() <= 0:
        raise ValueError(
            f"Too few rows of class {gate.labels[sizes.argmin() // values.shape[1]]!r} have "
            f"{name!r} to tell it from the other classes."
        )
    found, each = second.estimate(step, kept), np.eye(values.shape[1])

    def index(labels: Sequence, axis: str) -> pd.Index:
        if len(levels) > 1:
            return pd.MultiIndex.from_product([labels, levels], names=[axis, name])
        return pd.Index(labels, name=axis)

    table = found.table(rows := index(gate.labels, "class"), prob).iloc[:, :4].assign(note="")
    if levels:  # the correction can leave the range
        table.loc[~table["estimate"].between(0, 1, "neither"), "note"] = BOUNDARY
        table[["estimate", "lower", "upper"]] = table[["estimate", "lower", "upper"]].clip(0, 1)
    pairs, eye = list(combinations(range(gate.n_components), 2)), np.eye(gate.n_components)
    gaps = found.mapped(np.kron([eye[b] - eye[a] for a, b in pairs], each))
    names = [f"{gate.labels[b]} - {gate.labels[a]}" for a, b in pairs]
    what = f"Share with {name} = {levels[0]}" if len(levels) == 1 else f"Shares of {name}"
    return OutcomeByClass(
        f"{what if levels else f'Mean of {name}'}, by class",
        stating(table, prob, design),
        *found.mapped(np.kron(contrasts(len(eye)).T, each)).test(),
        *_counts(second, kept),
        _draws(found, rows),
        stating(gaps.table(index(names, "contrast"), prob), prob, design),
        _classes=second.first.model.class_names,
    )


def regress_classes(
    second: Assignment, regressors: Regressors, reference: int, prob: float
) -> ClassRegression:
    (terms, inputs, kept), gate, design = regressors, second.first.model.gate, second.first.design
    step = Logits(second.assigned[kept], second.rows.weights[kept], inputs)
    free, basis = second.estimate(step, kept), contrasts(gate.n_components)
    others = [k for k in range(gate.n_components) if k != reference]
    against = basis[others] - basis[reference]
    found = free.mapped(np.kron(against, terms.to_user.T[1:]))
    endless = step.endless(step.solve(second.errors), second.errors)
    is_endless = terms.moved_by(against @ endless.reshape(-1, len(others), inputs.shape[1]))
    notes = np.where(terms.is_collinear, NOT_IDENTIFIED, np.where(is_endless, BOUNDARY, ""))
    names = [f"{gate.labels[k]} vs {gate.labels[reference]}" for k in others]
    rows = pd.MultiIndex.from_product([names, terms.names], names=["class", "term"])
    table = as_ratios(found.table(rows, prob)).assign(note=notes[:, 1:].ravel())
    table.loc[table["note"] != "", "se":"p_value"] = np.nan

    def test(is_tested: np.ndarray) -> tuple[float, int, float]:
        chosen = np.tile(is_tested, len(others))
        statistic, rank, p_value = found.mapped(np.eye(len(rows))[chosen]).test()
        is_regular = not is_endless[:, 1:].ravel()[chosen].any()
        return (statistic, rank, p_value) if is_regular else (np.nan, rank, np.nan)

    tests = {name: test(np.array(terms.owners) == name) for name in dict.fromkeys(terms.owners)}
    draws = _draws(found, rows)
    return ClassRegression(
        f"Odds ratios against class {gate.labels[reference]}",
        stating(table, prob, design),
        *test(np.ones(len(terms.names), bool)),
        *_counts(second, kept),
        None if draws is None else np.exp(draws),
        pd.DataFrame(tests.values(), list(tests), ["statistic", "df", "p_value"]),
        _classes=names,
        _others=others,
    )
