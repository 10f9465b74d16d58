"""The posterior of a model that can fill missing cells."""

from functools import partial

from bayes_models.inputs.data import Chunk, Given
from bayes_models.inputs.source import in_memory
from bayes_models.inputs.table import TableLike
from bayes_models.posterior.posterior import Posterior
from bayes_models.predictions.base import filled
from bayes_models.support.options import Seed, check_count


class ImputingPosterior(Posterior):
    def imputations(
        self,
        X: TableLike,
        n_imputations: int = 5,
        random_state: Seed = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
    ) -> list[TableLike]:
        """Multiple imputation: completed copies of X, each from another draw of the parameters.

        Parameters
        ----------
        X, covariates, groups
            N rows, as for ``fit``.
        n_imputations : int
        random_state : int or Generator, optional

        Returns
        -------
        list of tables of shape (N, D), in the form that X came in
        """
        check_count("n_imputations", n_imputations)
        if hasattr(X, "__dask_graph__"):
            in_memory(None, "Multiple imputation")
        source = self._open(Given(X, covariates=covariates, groups=groups))
        model, rng, n_draws = self._model, self._generator(random_state), self._draws.n_draws

        def completed(index: int, chunk: Chunk) -> TableLike:
            data = model.code(chunk)
            return filled(model, chunk, data, model.complete(self._each_draw[index], data, rng))

        picked = rng.choice(n_draws, n_imputations, n_imputations > n_draws)
        return [source.per_table(partial(completed, index)) for index in picked]
