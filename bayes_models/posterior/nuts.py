"""Run NUTS around an EM fit, with nutpie or with PyMC."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize

from bayes_models.em.climb import Point, Rows
from bayes_models.em.density import Density, Problem, Score
from bayes_models.inference.fit import Fit, Sampled
from bayes_models.inference.standard_errors import check_size
from bayes_models.inputs.blocks import Blocks, LocalBlocks, single_threaded_blas
from bayes_models.inputs.data import Data
from bayes_models.inputs.source import in_memory
from bayes_models.numerics.tuples import leaves, size_of, stack
from bayes_models.posterior import own_draws
from bayes_models.posterior.settings import Settings
from bayes_models.support.aliases import DataTree, Graph
from bayes_models.support.memory import require_memory
from bayes_models.support.options import notice_if_slow, warn

N_DRAWS = 1000  # in each of four chains, as in PyMC
_OVERDISPERSION = 2.0  # chains start this many Laplace sds out, so that R-hat can show a fault
_MOST_TO_WHITEN = 250  # above this the dense product costs more than the steps that it saves
_WIDEST_SD = 2.5  # a direction that is flat at the mode is not flat beyond the prior's order
_MODE_ITERATIONS = 50  # the centre need only be near the mode
_MOST_COMPILED_BYTES = 2**22  # compiled code takes one block, which should stay in the cache
# Warm-up steps: a whitened density has little left to learn, and the graph has all.
_TUNE_WHITENED, _TUNE, _TUNE_GRAPH = 250, 500, 1000
# Acceptance targets: as a rule; along curved ridges or on the graph; after a divergence.
_ACCEPT, _ACCEPT_CURVED, _ACCEPT_RETRY = 0.85, 0.9, 0.98
_SAME_DENSITY = 1e-6  # compiled loops add in another order, and use their own exp and log
_COMPILING = "Compiling the sampler for this kind of model, which can take a minute, once."


class _Mismatch(Exception):
    """The fast path leans on internals of nutpie and numba, and these have moved."""


def sample(
    fit: Fit, blocks: LocalBlocks[Rows], data: Data | None, settings: Settings, graph: Graph | None
) -> Sampled:
    n_draws = settings.chains * (settings.draws + (settings.tune or _TUNE))
    size = size_of(fit.params) // 8
    what = f"{n_draws:,} draws of {size:,} parameters"
    require_memory(12 * n_draws * (size + 10), what, "Lower draws, chains or n_components.")
    if fit.survey and graph is None:
        check_size(fit.model, "A posterior cannot be adjusted to the design")
    point = fit.required_point(blocks)
    if graph is None and settings.sampler == "nutpie":
        try:
            return _sample_directly(fit, point, blocks, data, settings)
        except _Mismatch as error:
            warn(
                f"This nutpie or numba does not work as bayes_models expects ({error}), so PyMC's "
                "own NUTS samples the graph, which is slower. Upgrade bayes_models.",
                stacklevel=3,
            )
            settings = replace(settings, sampler="pymc", may_use_nutpie=False)
    return _sample_graph(fit, point, blocks, in_memory(data, "A PyMC graph"), settings, graph)


def _sample_directly(
    fit: Fit, point: Point, blocks: LocalBlocks[Rows], data: Data | None, settings: Settings
) -> Sampled:
    if data is not None and len(blocks.makers) > 1 and _can_compile(blocks):
        blocks = replace(LocalBlocks.of(fit.model.prepare(data)), n_threads=blocks.n_threads)
    with single_threaded_blas():
        density = fit.model.density(point, "posterior")
        problem = precondition(density, point, blocks)
        trace, used = _with_retry(partial(_sample_density, density, problem, blocks), settings)
        thetas = _to_theta(problem, own_draws.flat(trace["posterior"].to_dataset()["x"]))
        draws = stack([density.params_at(theta) for theta in thetas])
    return Sampled(draws, own_draws.stats_of(trace), used.chains, used.recorded())


def _with_retry(
    run: Callable[[Settings], tuple[DataTree, Settings]], settings: Settings
) -> tuple[DataTree, Settings]:
    """``run`` returns its trace, and the settings with its own defaults filled in."""
    trace, used = run(settings)
    if settings.target_accept is None and np.any(own_draws.stats_of(trace).get("diverging")):
        return run(replace(settings, target_accept=_ACCEPT_RETRY))
    return trace, used


def _can_compile(blocks: LocalBlocks[Rows]) -> bool:
    first = blocks.makers[0]()
    is_plain = all(isinstance(part, np.ndarray | float | int) for part in leaves(first))
    return is_plain and size_of(first) * (len(blocks.makers) - 1) < _MOST_COMPILED_BYTES


def _sample_density(
    density: Density, problem: Problem, blocks: LocalBlocks, settings: Settings
) -> tuple[DataTree, Settings]:
    tune = settings.tune or (_TUNE_WHITENED if len(problem.root) else _TUNE)
    accept = settings.target_accept or (_ACCEPT_CURVED if density.is_curved else _ACCEPT)
    settings = replace(settings, tune=tune, target_accept=accept)

    def draw_start(seed: int) -> np.ndarray:
        return np.random.default_rng(seed).normal(0, _OVERDISPERSION, len(problem.center))

    score = partial(_score, density, problem, replace(blocks, n_threads=1))
    try:
        import nutpie

        if len(blocks.makers) == 1 and _can_compile(blocks):
            from bayes_models.posterior.native_density import compiled_model

            with notice_if_slow(_COMPILING, settings.progressbar):
                model = compiled_model(problem, draw_start, score)
        else:
            model = _python_model(score, len(problem.center), draw_start)
        running = nutpie.sample(
            model,
            draws=settings.draws,
            tune=settings.tune,
            chains=settings.chains,
            cores=min(settings.chains, blocks.n_threads),
            seed=settings.seed % 2**64,
            target_accept=settings.target_accept,
            save_warmup=False,
            progress_bar=settings.progressbar,
            blocking=False,  # the blocking call answers Ctrl-C with a stump of a trace
        )
    except MemoryError:
        raise
    except Exception as error:  # what moved internals raise cannot be foreseen
        raise _Mismatch(f"{type(error).__name__}: {str(error).strip()[:120]}") from error
    try:
        trace = running.wait()
    except KeyboardInterrupt:
        running.cancel()
        raise
    _check_last_draws(trace, score)
    return trace, settings


def _check_last_draws(trace: DataTree, score: Callable[[np.ndarray], Score]) -> None:
    """From end to end: the density that the sampler saw there must be ours."""
    points, seen = np.asarray(trace["posterior/x"]), np.asarray(trace["sample_stats/logp"])
    for x, value in zip(points[:, -1], seen[:, -1], strict=True):
        if not np.isclose(value, score(x)[0], _SAME_DENSITY, _SAME_DENSITY):
            raise _Mismatch("it sampled another density")


def precondition(density: Density, point: Point, blocks: LocalBlocks[Rows]) -> Problem:
    """Centre and scale the coordinates; whiten them by the Laplace covariance where that helps."""
    scale = density.units / np.sqrt(point.stats.n_obs)
    problem = Problem(density.kernel, blocks.makers[0](), density.origin, scale, np.zeros((0, 0)))
    if density.is_curved or len(scale) > _MOST_TO_WHITEN:
        return problem

    def descend(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = _score(density, problem, blocks, x)
        return -value, -slope

    # The Jacobian moves the mode, most of all near a boundary.
    options = {"maxiter": _MODE_ITERATIONS}
    mode = optimize.minimize(descend, 0 * scale, jac=True, method="L-BFGS-B", options=options)
    center = _to_theta(problem, mode.x)
    curvatures, directions = np.linalg.eigh(density.information(center, blocks))
    root = density.units[:, None] * directions / np.sqrt(np.maximum(np.abs(curvatures), 1e-12))
    root /= np.maximum(np.abs(root).max(axis=0) / _WIDEST_SD, 1)
    return problem._replace(center=center, root=np.ascontiguousarray(root))


def _to_theta(problem: Problem, x: np.ndarray) -> np.ndarray:
    return problem.center + (x @ problem.root.T if len(problem.root) else problem.scale * x)


def _score(density: Density, problem: Problem, blocks: Blocks[Rows], x: np.ndarray) -> Score:
    with np.errstate(all="ignore"):  # warm-up tries wild points; non-finite values reject them
        ((value, slope),) = density.scores([_to_theta(problem, x)], blocks)
        return float(value), slope @ problem.root if len(problem.root) else problem.scale * slope


def _python_model(score: Callable, size: int, draw_start: Callable) -> object:
    """For data of many blocks, where NumPy's time dwarfs Python's and it lets go of the GIL."""
    from nutpie.compiled_pyfunc import from_pyfunc

    makers = lambda: score, lambda *seeds: lambda x: {"x": np.array(x)}
    outputs = [np.dtype(float)], [(size,)], ["x"]
    return from_pyfunc(size, *makers, *outputs, make_initial_point_fn=draw_start)


def _sample_graph(
    fit: Fit,
    point: Point,
    blocks: Blocks[Rows],
    data: Data,
    settings: Settings,
    graph: Graph | None,
) -> Sampled:
    import pymc as pm

    from bayes_models.posterior import graph_draws, graph_sampling
    from bayes_models.posterior.graph_view import GraphView

    if not (is_extended := graph is not None):
        with pm.Model(model=None) as graph:
            fit.model.add_graph(data)
    (view := GraphView(graph)).check_holds(fit.model, data)
    start = graph_sampling.starting_values(
        view, fit.model, point, blocks, settings.seed, is_extended
    )

    def run(settings: Settings) -> tuple[DataTree, Settings]:
        accept = settings.target_accept or _ACCEPT_CURVED
        settings = replace(settings, tune=settings.tune or _TUNE_GRAPH, target_accept=accept)
        trace = graph_sampling.run(view, start, settings)
        if trace["posterior"].sizes.get("draw", 0) < settings.draws:  # PyMC returns what it has
            raise KeyboardInterrupt
        return trace, settings

    trace, used = _with_retry(run, settings)
    if is_extended:
        sampled = graph_draws.adopt(fit, point, blocks, data, view, trace)
        return sampled._replace(settings=used.recorded())
    draws = own_draws.read(fit, trace["posterior"].to_dataset())
    return Sampled(draws, own_draws.stats_of(trace), used.chains, used.recorded())
