"""A survey's design, and the covariance that it gives to a weighted total."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayes_models.inputs.data import Data

type Totals = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Design:
    """Clusters are drawn with replacement within strata. Without any, each row or group is one.

    Attributes
    ----------
    roles : the data arguments that state it.
    sizes : how many clusters each stratum has. A row's key is its cluster's place in that order,
        or without clusters its stratum's.
    weight_effect : by how much unequal weights inflate a variance (Kish 1965).
    """

    roles: tuple[str, ...]
    sizes: tuple[int, ...]
    weight_effect: float

    @property
    def is_clustered(self) -> bool:
        return "clusters" in self.roles

    @property
    def parts(self) -> set[str]:
        return {role.replace("sample_", "survey_") for role in self.roles}

    @property
    def df(self) -> int:
        return sum(self.sizes) - len(self.sizes)

    @property
    def label(self) -> str:
        return ", ".join(self.roles).replace("sample_weight", "sample_weight as survey_weight")

    def words(self) -> str:
        facts = [f"{sum(self.sizes):,} clusters"] * self.is_clustered
        facts += [f"{len(self.sizes):,} strata"] * ("strata" in self.roles)
        facts += [f"weights that inflate a variance about {self.weight_effect:.2f}-fold"] * (
            "weight" in self.label
        )
        return (
            f"The survey design ({self.label}) has {' and '.join(facts)}. Estimates maximise the "
            f"pseudo-likelihood, and standard errors are design-based, on {self.df:,} degrees of "
            "freedom."
        )

    def totals(self, data: Data, terms: np.ndarray) -> Totals:
        """Of ``terms`` (units, any), which are not yet weighted. Those of two blocks add."""
        assert data.keys is not None
        keys, terms = data.keys[data.first_rows()], terms * data.unit_weights()[:, None]
        shape = sum(self.sizes) if self.is_clustered else len(self.sizes), len(keys)
        sums = sparse.csr_array((np.ones(len(keys)), (keys, np.arange(len(keys)))), shape) @ terms
        return sums, np.zeros(()) if self.is_clustered else self._squares(terms, keys)

    def _squares(self, terms: np.ndarray, strata: np.ndarray) -> np.ndarray:
        sizes = np.array(self.sizes)[strata]
        return terms.T * (sizes / (sizes - 1)) @ terms

    def covariance(self, totals: Totals) -> np.ndarray:
        """Binder (1983): the clusters' totals about their stratum's mean, times n / (n - 1)."""
        (sums, squares), sizes = totals, np.array(self.sizes)
        if self.is_clustered:
            squares = self._squares(sums, np.arange(len(sizes)).repeat(sizes))
            sums = np.add.reduceat(sums, sizes.cumsum() - sizes)
        return squares - sums.T / (sizes - 1) @ sums


def covariance_of_total(terms: np.ndarray, data: Data, design: Design | None) -> np.ndarray:
    """Of ``terms`` (units, any) with a mean of zero. Without a design, weights are counts."""
    if design is None:
        return terms.T * data.unit_weights() @ terms
    return design.covariance(design.totals(data, terms))
