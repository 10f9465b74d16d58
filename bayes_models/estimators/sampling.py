"""An estimator's way to its graph and its posterior."""

from dataclasses import replace

import joblib
import numpy as np

from bayes_models.em.climb import Rows
from bayes_models.estimators.results import Results
from bayes_models.inference.fit import Fit
from bayes_models.inputs.blocks import Blocks, LocalBlocks
from bayes_models.inputs.data import Data, Given
from bayes_models.inputs.source import Source, in_memory
from bayes_models.inputs.table import TableLike
from bayes_models.posterior import checks, nuts, own_draws
from bayes_models.posterior.posterior import Posterior
from bayes_models.posterior.settings import Settings
from bayes_models.support.aliases import DataTree, Graph
from bayes_models.support.options import Seed, resolve_seed

# Whether ``missing`` has changed the rows shows in their likelihood.
_WITHOUT_EFFECT = dict.fromkeys(["n_jobs", "progressbar", "random_state", "missing"])


class LatentModel[P: Posterior](Results):
    """Given other data than it was fitted to, each of these methods first fits a copy."""

    _posterior_type: type[P]

    def _fitted_to(self, given: Given, seed: int) -> tuple[Fit, Source, Blocks[Rows]]:
        """This fit if it belongs to these data and to the current options, else a new one."""
        if hasattr(self, "_record"):
            fit, source = self._attached(given)
            is_current = fit.outcome.options | _WITHOUT_EFFECT == self._options() | _WITHOUT_EFFECT
            if is_current and fit.point_on(blocks := fit.model.blocks(source)) is not None:
                return fit, source, blocks
        if given.X is None:
            raise ValueError("The model is not fitted to its current options and data. Pass X.")
        self._check(given)
        fresh = self._copy_with(**{"random_state": seed} if self.random_state is None else {})
        source = fresh.fit(given.X, **{"y": None} | given.companions())._required_source(Given())
        return fresh._fit, source, fresh._model.blocks(source)

    def _for_sampling(self, given: Given, seed: int) -> tuple[Fit, LocalBlocks, Data | None]:
        fit, source, blocks = self._fitted_to(given, seed)
        if not isinstance(blocks, LocalBlocks):
            raise ValueError(
                "NUTS would need thousands of passes over these Dask data, which have no small "
                "sufficient statistics (complete-data PCA and items with few distinct patterns "
                "do). Use summary() for standard errors, or pass X.compute() or your own sample."
            )
        blocks = replace(blocks, n_threads=joblib.effective_n_jobs(self.n_jobs))
        return fit.with_training(blocks), blocks, source.gather(fit.model.code)

    def to_pymc(
        self,
        X: TableLike | None = None,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
    ) -> Graph:
        """The model as a PyMC graph, with labels and scores marginalised.

        Its free variables are in your units. Within a ``with pm.Model(...)`` block, they are added
        to that model, which is returned.

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
            N rows, as for ``fit``. By default the training data.
        """
        import pymc as pm

        fit, source, _ = self._fitted_to(Given.among(locals()), 0)
        data = in_memory(source.gather(fit.model.code), "A PyMC graph")
        with pm.Model.get_context(error_if_none=False) or pm.Model() as graph:
            fit.model.add_graph(data)
        return graph

    def set_data(
        self,
        graph: Graph,
        X: TableLike,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
    ) -> None:
        """Put new rows into a graph from ``to_pymc``, coded as its first rows were.

        Parameters
        ----------
        graph : pymc.Model
        X, y, sample_weight, covariates, groups, offset, trials
            N rows, as for ``fit``. To predict y, leave it out.
        """
        from bayes_models.inference.graph_data import set_inputs
        from bayes_models.posterior.graph_view import GraphView

        view, given = (
            GraphView(graph),
            Given.among(locals()),
        )
        model = view.origin.model
        set_inputs(view.observed, view.graph, model.inputs(self._new_rows(model, given, np.nan)))

    def sample_posterior(
        self,
        X: TableLike | None = None,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
        graph: Graph | None = None,
        draws: int = nuts.N_DRAWS,
        tune: int | None = None,
        chains: int = 4,
        target_accept: float | None = None,
        sampler: str = "nutpie",
        random_state: Seed = None,
        progressbar: bool | None = None,
    ) -> P:
        """Run NUTS from around the EM fit, and align the draws with it.

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
            N rows, as for ``fit``. By default the training data; for others a copy is fitted first.
        graph : pymc.Model, optional
            ``to_pymc``'s graph of those rows, as you have extended it. PyMC then samples it.
        draws, chains : int
            Kept draws per chain, and the number of chains.
        tune, target_accept : optional
            Warm-up steps and acceptance target. The defaults suit the posterior's shape, and
            a run that diverges is repeated once with smaller steps.
        sampler : {"nutpie", "pymc"}
            nutpie on the E step's gradient, or a plain ``pm.sample`` of the graph.
        random_state, progressbar : optional
            By default, the estimator's.

        Returns
        -------
        Posterior
            With a ``ModelWarning`` if its ``diagnose()`` is not ok.
        """
        seed = resolve_seed(self.random_state if random_state is None else random_state)
        show = self.progressbar if progressbar is None else progressbar
        settings = Settings(draws, tune, chains, target_accept, sampler, seed, show)
        fitted = self._for_sampling(Given.among(locals()), seed)
        sampled = nuts.sample(*fitted, settings, graph)
        return self._posterior_type._aligned(*fitted, sampled)._with_warning()

    def align(
        self,
        idata: DataTree,
        X: TableLike | None = None,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
        graph: Graph | None = None,
    ) -> P:
        """Make a ``Posterior`` from your own draws of ``to_pymc``'s graph, or of an extension.

        Parameters
        ----------
        idata : DataTree
            Its ``posterior`` holds the graph's named variables, of shape (chain, draw, ...).
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
            The graph's N rows, as for ``fit``. By default the training data.
        graph : pymc.Model, optional
            The graph that was sampled. With it, its symmetry is checked, your deterministics are
            worked out again after alignment, and LOO needs no ``log_likelihood`` from you.
        """
        fit, blocks, data = self._for_sampling(Given.among(locals()), 0)
        point = fit.point_on(blocks)
        assert point is not None
        if graph is None:
            sampled = own_draws.adopt(fit, point, data, idata)
        else:
            from bayes_models.posterior.graph_draws import adopt
            from bayes_models.posterior.graph_view import GraphView

            data = in_memory(data, "A PyMC graph")
            (view := GraphView(graph)).check_holds(fit.model, data)
            sampled = adopt(fit, point, blocks, data, view, idata)
        return self._posterior_type._aligned(fit, blocks, data, sampled)._with_warning()

    def prior_predictive(
        self,
        X: TableLike | None = None,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
        draws: int = checks.N_REPLICATES,
        random_state: Seed = None,
    ) -> checks.PredictiveCheck:
        """The model's test quantities on the data, and on data sets simulated from the priors.

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
            N rows, as for ``fit``. By default the training data.
        draws : int
            The number of simulated data sets.
        random_state : int or Generator, optional
        """
        seed = resolve_seed(random_state)
        fit, _, rows = self._for_sampling(Given.among(locals()), seed)
        return checks.prior_check(fit.model, in_memory(rows, "A predictive check"), draws, seed)
