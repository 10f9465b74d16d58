"""Intervals and tests from estimates and their standard errors."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from bayes_models.inference.model import BOUNDARY, Model
from bayes_models.inputs.design import Design
from bayes_models.support.options import tails

ANY = -np.inf, np.inf
_COLUMNS = ["estimate", "se", "lower", "upper", "z", "p_value", "note"]
_NO_RANK = 1e-10  # of a correlation matrix: its smaller eigenvalues are rounding


def wald_table(estimate: np.ndarray, se: np.ndarray, prob: float, df: float) -> pd.DataFrame:
    """With Student's t, which for an infinite ``df`` is the normal."""
    with np.errstate(divide="ignore", invalid="ignore"):
        reach, z = special.stdtrit(df, 0.5 + prob / 2) * se, estimate / np.where(se > 0, se, np.nan)
        columns = (
            estimate,
            se,
            estimate - reach,
            estimate + reach,
            z,
            2 * special.stdtr(df, -abs(z)),
        )
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=False)))


def as_ratios(logs: pd.DataFrame) -> pd.DataFrame:
    with np.errstate(over="ignore", invalid="ignore"):  # a ratio per tiny unit can be inf
        ratios = np.exp(logs[["estimate", "lower", "upper"]])
        return logs.assign(**ratios, se=ratios["estimate"] * logs["se"])


def with_intervals(
    errors: pd.DataFrame, model: Model, prob: float, design: Design | None
) -> pd.DataFrame:
    """A share's interval is taken on its logit, and a positive value's on its log."""
    estimate, se, notes = (errors[name].to_numpy() for name in ("estimate", "se", "note"))
    df, names, limits = (
        design.df if design else np.inf,
        errors.index.str.split("[").str[0],
        model.limits(),
    )
    low, high = np.reshape([limits.get(name, ANY) for name in names], (-1, 2)).T
    table = wald_table(estimate, se, prob, df).set_axis(errors.index).assign(note=notes)
    bounds = np.clip(table[["lower", "upper"]].to_numpy().T, low, high)
    is_inside = (estimate > low) & (estimate < high) & (notes != BOUNDARY)
    with np.errstate(all="ignore"):
        reach = (table["upper"].to_numpy() - estimate) * [[-1], [1]] / estimate
        on_logit = special.expit(special.logit(estimate) + reach / (1 - estimate))
        inside = np.where(high == 1, on_logit, estimate * np.exp(reach))
    table["lower"], table["upper"] = np.where(is_inside & (low == 0), inside, bounds)
    table.loc[~names.isin(model.effects()) | (notes != ""), ["z", "p_value"]] = np.nan
    odds = as_ratios(table[names == "log_odds_ratio"])
    table = pd.concat([table, odds.rename(index=lambda label: label.removeprefix("log_"))])
    return stating(table, prob, design)


def stating(table: pd.DataFrame, prob: float, design: Design | None) -> pd.DataFrame:
    """The table, with the level of its intervals and any design in its corner."""
    level = f"{100 * prob:g}%"
    if design:
        level += (
            ", sample_weight as survey_weight" if "sample_weight" in design.roles else ", by design"
        )
    table = table.rename_axis(columns=level)
    table.attrs = {"prob": prob} | ({"design": design.words()} if design else {})
    return table


class Estimate(NamedTuple):
    """A vector with its covariance, and perhaps the ``draws`` that both come from."""

    mean: np.ndarray
    covariance: np.ndarray
    df: float
    draws: np.ndarray | None = None

    def mapped(self, matrix: np.ndarray) -> Self:
        draws = None if self.draws is None else self.draws @ matrix.T
        return type(self)(matrix @ self.mean, matrix @ self.covariance @ matrix.T, self.df, draws)

    def table(self, index: pd.Index, prob: float) -> pd.DataFrame:
        table = wald_table(self.mean, np.diag(self.covariance).clip(0) ** 0.5, prob, self.df)
        if self.draws is not None:
            table["lower"], table["upper"] = np.quantile(self.draws, tails(prob), axis=0)
        return table.set_axis(index)

    def test(self) -> tuple[float, int, float]:
        """Wald's statistic for a vector of zeros, its degrees of freedom, and its p-value. Under a
        design that is from an F (Korn and Graubard 1990)."""
        sds = np.sqrt(np.diag(self.covariance).clip(0)) + 1e-300
        variances, axes = np.linalg.eigh(self.covariance / sds / sds[:, None])
        kept = variances > _NO_RANK
        statistic, rank = ((self.mean / sds @ axes)[kept] ** 2 / variances[kept]).sum(), kept.sum()
        if not rank or rank >= self.df:
            return float(statistic), int(rank), np.nan
        if np.isinf(self.df):
            return float(statistic), int(rank), float(special.chdtrc(rank, statistic))
        spare = self.df - rank + 1
        p_value = special.fdtrc(rank, spare, statistic * spare / (self.df * rank))
        return float(statistic), int(rank), float(p_value)
