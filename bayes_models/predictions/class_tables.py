"""The tables and figures of a paper, for any mixture and for its posterior."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from bayes_models.inference.model import Section
from bayes_models.inputs.external import read_outcome, read_regressors
from bayes_models.inputs.source import in_memory
from bayes_models.inputs.table import TableLike, as_column, as_table
from bayes_models.mixture import findings
from bayes_models.mixture.equations import Arrays, Rows
from bayes_models.mixture.gate import Label
from bayes_models.mixture.model import Mixture
from bayes_models.mixture.three_step import Assignment, FirstStep
from bayes_models.numerics.tuples import add
from bayes_models.predictions.base import Predictions, average
from bayes_models.support.aliases import Figure
from bayes_models.support.options import PROB, check_probability, listing

_MOST_PROFILE_ROWS = 300  # in a report, which lists every estimate anyway
_LIKERT_LEVELS, _MOST_LISTED = range(3, 12), 30


class ClassTables(Predictions[Mixture, Arrays]):
    def profiles(self) -> pd.DataFrame:
        """What each class is like.

        Returns
        -------
        DataFrame with a row for each (column, level), and a column for each class
            The probability of a level, the ``mean`` of a number, or a line's coefficients.
        """
        model, draws, tables = self._model, self._prediction_draws(), []
        for each, span in zip(model.components, model.spans[1:], strict=True):
            values = average(each.profile, [params[span] for params in draws])
            rows = pd.MultiIndex.from_tuples(each.profile_rows(), names=["column", "level"])
            tables.append(pd.DataFrame(values.T, rows, model.gate.labels))
        table = pd.concat(tables).rename_axis(columns="class")
        places = pd.Index(model.columns.names).get_indexer(table.index.get_level_values(0))
        return table.iloc[np.argsort(places, kind="stable")]

    def classification(self) -> pd.DataFrame:
        """How surely the training rows, or groups, are assigned to their likeliest classes.

        Returns
        -------
        DataFrame with a row for each class
            Its ``share`` in the model; the weighted count ``n_assigned`` to it; the average
            ``probability_k`` of each class among those, and the ``average_probability`` of its own;
            and the whole model's ``relative_entropy``, which is 1 if no assignment is in doubt.
        """
        model, work = self._model, partial(_assignments, self._model, self._prediction_draws())
        counts, assigned, entropy = self._training_blocks().reduce(work, add)
        total, labels = assigned.sum(), model.gate.labels
        chances = counts / np.where(assigned > 0, assigned, np.nan)[:, None]
        own = {"share": counts.sum(axis=0) / total, "n_assigned": assigned}
        own |= {f"probability_{label}": a for label, a in zip(labels, chances.T, strict=True)}
        sureness = 1 - entropy / (total * np.log(len(labels))) if labels[1:] else np.nan
        table = pd.DataFrame(own, pd.Index(labels, name="class"))
        return table.assign(average_probability=np.diag(chances), relative_entropy=sureness)

    def outcome_by_class(
        self,
        y: TableLike,
        kind: Literal["continuous", "binary", "categorical"] | None = None,
        prob: float = PROB,
    ) -> findings.OutcomeByClass:
        """An outcome's mean or shares in each class, by the BCH correction. No class changes.

        Parameters
        ----------
        y : array of shape (N,)
            For the training rows, in their order. Those where it is missing are left out.
        kind : {"continuous", "binary", "categorical"}, optional
            By default two values are binary, other numbers continuous, and the rest categorical.
        prob : float
            Of the intervals.

        Returns
        -------
        result with ``table``, ``contrasts``, ``p_value``, ``n_missing`` and ``plot()``
        """
        check_probability("prob", prob)
        second, n_given = self._assignment("outcome_by_class"), self._fit.outcome.n_given
        outcome = read_outcome(as_column(y, "y"), kind, second.data, n_given)
        return findings.outcome_by_class(second, outcome, prob)

    def regress_classes(
        self,
        Z: TableLike,
        formula: str | None = None,
        reference: Label | None = None,
        prob: float = PROB,
    ) -> findings.ClassRegression:
        """Odds ratios of class membership, by Vermunt's correction. No class changes.

        Parameters
        ----------
        Z : table of shape (N, P)
            Numbers, text or dates for the training rows. Those with a missing cell are left out.
        formula : str, optional
            Such as ``"~ sex * log(age)"``. By default every column of Z.
        reference : int or str, optional
            The class to compare with. By default the first, or that of ``relabel``.
        prob : float
            Of the intervals.

        Returns
        -------
        result with ``table``, ``tests``, ``p_value``, ``n_missing`` and ``plot()``
        """
        check_probability("prob", prob)
        second, gate = self._assignment("regress_classes"), self._model.gate
        place = gate.reference if reference is None else gate.place_of(reference, "reference")
        terms = read_regressors(as_table(Z, "Z"), formula, second.data, self._fit.outcome.n_given)
        return findings.regress_classes(second, terms, place, prob)

    def plot_likert(self, columns: Sequence[str] | None = None) -> Figure:
        """Stacked bars of each item's answers in each class, with a band for each scale.

        Parameters
        ----------
        columns : list of str, optional
            By default all items, or the 30 on which the classes differ most.
        """
        from bayes_models.mixture.paper_plots import plot_likert

        scales, profiles, shown = self._scales(), self.profiles(), {}
        if not scales or not set(columns or ()) <= scales.keys():
            raise ValueError(
                f"Only items have levels to stack. Here: {listing(scales, 20) or 'none'}."
            )
        for name in columns or [name for name in self._model.columns.names if name in scales]:
            own = profiles[profiles.index.get_level_values(0) == name].to_numpy()
            own = np.vstack([1 - own, own]) if len(own) == 1 else own
            shown[name] = pd.DataFrame(own, pd.Index(scales[name], object))
        return plot_likert(shown, self._model.classes(self._shares()), columns is None)

    def _shares(self) -> np.ndarray:
        return self._fit.estimates["weights"]

    def _assignment(self, purpose: str) -> Assignment:
        """Kept, since a paper has many outcomes."""
        fit, draws, known = self._fit, self._prediction_draws(), vars(self).get("_second_step")
        if self._model.n_components < 2 or self._model.unidentified:
            raise ValueError(f"{purpose} needs two or more classes that the data identify.")
        if known is None:
            data = in_memory(self._training_rows(), purpose)
            point = None if draws[1:] else fit.required_point(self._training_blocks())
            first = FirstStep(self._model, point, draws, fit.outcome.design)
            known = vars(self)["_second_step"] = Assignment(first, data)
        return known

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"profiles": self.profiles(), "classification": self.classification()}

    def _scales(self) -> dict[str, Sequence]:
        return {
            name: levels
            for each in self._model.components
            for place, name in enumerate(each.outcomes)
            if len(levels := each.levels_of(place)) > 1
        }

    def _sections(self) -> list[Section]:
        sections, items = [], self._scales()
        scales = {name: tuple(a) for name, a in items.items() if len(a) in _LIKERT_LEVELS}
        if "y" not in self._roles and len(profiles := self.profiles()) <= _MOST_PROFILE_ROWS:
            reading = "Each class's probability of a level, or its mean."
            sections.append(Section("Profiles", reading, profiles))
        if len(set(scales.values())) < len(scales):  # some items share a scale
            reading = "Each bar is the distribution of one item's answers in one class."
            figure = self.plot_likert(None if len(scales) > _MOST_LISTED else list(scales))
            sections.append(Section("Answers by class", reading, figure=figure))
        if self._has_rows and self._model.n_components > 1:
            reading = "Each row of the table is for the observations whose likeliest class it is. "
            reading += "Average probabilities and an entropy near 1 mean sure assignments."
            sections.append(Section("Classification", reading, self.classification()))
        return sections


def _assignments(model: Mixture, draws: list[Arrays], rows: Rows) -> Arrays:
    shares = average(partial(model.responsibilities, rows=rows), draws)
    assigned = np.eye(shares.shape[1])[shares.argmax(axis=1)].T * rows.weights
    return assigned @ shares, assigned.sum(axis=1), rows.weights @ special.entr(shares).sum(axis=1)
