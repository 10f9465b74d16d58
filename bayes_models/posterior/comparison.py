"""The EM estimate beside the posterior, and where the two part."""

import numpy as np
import pandas as pd

from bayes_models.inference.model import BOUNDARY, FIXED, NOT_IDENTIFIED
from bayes_models.support.options import tails

_SMALL_CLASS = 20  # rows; with fewer, a normal approximation is poor
_SE_FACTOR = 1.5  # an se that is off by this much makes an 89% interval one of 71%, or of 98%


def comparison_table(
    summary: pd.DataFrame,
    all_draws: pd.DataFrame,
    convergence: pd.DataFrame,
    count: float,
    prob: float,
) -> pd.DataFrame:
    """``summary`` has EM's estimate, se and note for the entries to be compared."""
    draws = all_draws[summary.index].to_numpy()
    table = summary[["estimate", "se"]].rename(columns={"estimate": "em"})
    table["mean"], table["sd"] = draws.mean(axis=0), draws.std(axis=0, ddof=1)
    table["lower"], table["upper"] = np.quantile(draws, tails(prob), axis=0)
    varies = convergence.loc[table.index, "ess_bulk"].notna().to_numpy()
    table["z"] = ((table["em"] - table["mean"]) / table["sd"]).where(varies)
    table = table.join(convergence)

    skew = (((draws - draws.mean(axis=0)) / table["sd"].where(varies).to_numpy()) ** 3).mean(axis=0)
    is_weight = table.index.str.startswith("weights[")
    reasons = {
        "boundary": summary["note"] == BOUNDARY,
        NOT_IDENTIFIED: summary["note"] == NOT_IDENTIFIED,
        "small class": is_weight & (table["em"] * count < _SMALL_CLASS),
        "skewed": (np.abs(skew) > 1) & (summary["note"] != FIXED),
        "shifted": table["z"].abs() > 1,
        "se too small": table["se"] < table["sd"] / _SE_FACTOR,
        "se too large": varies & (table["se"] > table["sd"] * _SE_FACTOR),
    }
    flags = np.column_stack([np.asarray(flag) for flag in reasons.values()])
    table["note"] = [", ".join(np.array(list(reasons))[row]) for row in flags]
    return table
