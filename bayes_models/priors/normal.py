"""Priors for real parameters: the coefficients of lines, and the logits of a gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import numpy as np
from scipy import linalg

from bayes_models.em.density import Target
from bayes_models.priors.base import ParameterPrior
from bayes_models.priors.constraints import Constraint, Logits, Pooled, Real
from bayes_models.priors.prior import Prior, Statement

if TYPE_CHECKING:
    from bayes_models.priors.links import Link


class Affine(NamedTuple):
    """Users see ``value @ matrix + shift``. The first entry moves only their first, as an
    intercept does. Those that are not ``is_live`` belong to constant terms, and move nothing."""

    matrix: np.ndarray
    inverse: np.ndarray
    shift: np.ndarray
    is_live: np.ndarray


class Block(NamedTuple):
    """Entries that users see as ``mean + z @ root``, for unit normals z and an upper ``root``."""

    entries: np.ndarray
    mean: np.ndarray
    root: np.ndarray

    def part(self, kept: np.ndarray) -> Block:
        """For entries that are independent of the others."""
        return Block(self.entries[kept], self.mean[kept], self.root[np.ix_(kept, kept)])


@dataclass(frozen=True)
class Normal(ParameterPrior):
    """Centred on zero. Beside stated priors the other entries keep their joint marginal, and the
    first its distribution given all others. All classes have one value in the ``shared`` entries,
    which ``units`` keep apart from the rest."""

    sd: np.ndarray
    units: Affine | None = None
    shared: tuple[int, ...] = ()

    @property
    def n_shared(self) -> int:
        return len(self.shared)

    def copies(self, n_rows: int) -> np.ndarray:
        """How many classes hold each entry's one value."""
        return np.where(np.isin(range(self.n_free), self.shared), n_rows, 1)

    @property
    def n_free(self) -> int:
        return len(self.sd)

    @cached_property
    def affine(self) -> Affine:
        same = np.eye(self.n_free)
        return self.units or Affine(same, same, 0 * same[0], np.ones(len(same), bool))

    def to_user(self, value: np.ndarray) -> np.ndarray:
        return value @ self.affine.matrix + self.affine.shift

    def from_user(self, shown: np.ndarray) -> np.ndarray:
        return (shown - self.affine.shift) @ self.affine.inverse

    def given(self, stated: Sequence[Statement]) -> Self:
        constant = np.flatnonzero(~self.affine.is_live)
        for each in stated:
            if each.key.endswith("]") and each.entries[0] in constant:
                raise each.refuse("that term is constant, so it has no coefficient")
        stated = [each.without(constant) for each in stated]
        if self.shared:
            own = np.setdiff1d(range(self.n_free), self.shared)
            for each in stated:
                if each.prior.name == "MvNormal":
                    raise each.refuse("with shared terms, each term needs a prior of its own")
            stated = [each.without(others) for each in stated for others in (own, self.shared)]
        return super().given(stated)

    def check(self, needs_mode: bool) -> None:
        super().check(needs_mode)
        for each in self.others if self.shared else ():
            from bayes_models.priors.laws import law_of

            if np.isfinite([law_of(each).lower, law_of(each).upper]).any():
                raise each.refuse("with shared terms, the lines' priors must be unbounded")

    def is_conjugate(self, statement: Statement) -> bool:
        return statement.as_normal() is not None

    @cached_property
    def is_default(self) -> np.ndarray:
        return ~self.entries_of(self.stated, self.n_free)

    @cached_property
    def stated_blocks(self) -> list[Block]:
        normals = ((each.entries, each.as_normal()) for each in self.stated)
        return [Block(entries, *normal) for entries, normal in normals if normal]

    @cached_property
    def _marginal(self) -> tuple[Block, np.ndarray]:
        """Of the default entries after the first; and what makes their z of the parameter."""
        entries = 1 + np.flatnonzero((self.is_default & self.affine.is_live)[1:])
        axes, root = np.linalg.qr(self.sd[:, None] * self.affine.matrix[:, entries])
        signs = np.sign(np.diag(root))
        block = Block(entries, self.affine.shift[entries], signs[:, None] * root)
        return block, axes * signs / self.sd[:, None]

    @property
    def default_block(self) -> Block:
        return self._marginal[0]

    @property
    def first_sd(self) -> float:
        return self.sd[0] * self.affine.matrix[0, 0]

    @cached_property
    def follows(self) -> np.ndarray:
        """Maps the live entries after the first, as users see them, to the mean of every entry."""
        live = 1 + np.flatnonzero(self.affine.is_live[1:])
        return np.linalg.solve(self.affine.matrix[np.ix_(live, live)], self.affine.matrix[live])

    @cached_property
    def _real(self) -> Real:
        root, shift = np.diag(1 / self.sd), np.zeros(self.n_free)
        if self.stated:
            root[:, ~self.is_default] = 0
            root[:, self.default_block.entries] = self._marginal[1]
            for entries, mean, own in self.stated_blocks:
                whiten = linalg.solve_triangular(own, np.eye(len(own)))
                root[:, entries] = self.affine.matrix[:, entries] @ whiten
                shift[entries] = (self.affine.shift[entries] - mean) @ whiten
        return Real(root, shift, root @ root.T)

    def conjugate(self, target: Target, n_rows: int) -> Real:
        if target == "ml":
            return Real(*map(np.zeros_like, self._real))
        if not self.shared:
            return self._real
        root, shift = (each / np.sqrt(self.copies(n_rows)) for each in self._real[:2])
        return Real(root, shift, root @ root.T)

    def under(self, target: Target, n_rows: int) -> Constraint:
        lines = super().under(target, n_rows)
        if not self.shared:
            return lines
        if extra := getattr(lines, "extra", None):
            entries = np.concatenate([each.entries for each in self.others])
            link = extra.link._replace(share=1 / self.copies(n_rows)[entries])
            lines = lines._replace(extra=extra._replace(link=link))  # type: ignore[attr-defined]
        places = np.arange(n_rows * self.n_free).reshape(n_rows, -1)
        places[:, self.shared] = self.shared
        spread = (places.reshape(-1, 1) == np.unique(places)).astype(float)
        return Pooled(cast(Real, lines), spread, spread / spread.sum(axis=0))

    def link(self, entries: np.ndarray) -> Link:
        from bayes_models.priors.links import Link

        return Link.linear(self.affine.matrix[:, entries], self.affine.shift[entries])

    @cached_property
    def _log_normalisers(self) -> np.ndarray:
        sds = np.full(self.n_free, np.nan)
        sds[0] = self.first_sd if self.is_default[0] else np.nan
        for block in self.default_block, *self.stated_blocks:
            sds[block.entries] = np.diag(block.root)
        return np.nan_to_num(-0.5 * np.log(2 * np.pi * sds**2))

    def log_constant(self, n_rows: int) -> float:
        return self._log_normalisers @ ((n_rows - self.n_tied) / self.copies(n_rows))

    def _wording(self, mean: float, sd: float) -> str:
        return f"Normal({mean:.4g}, {sd:.4g})"

    def defaults(self, labels: Sequence[str]) -> list[tuple[str, str]]:
        entries, means, root = self.default_block
        sds = np.linalg.norm(root, axis=0)
        is_joint = not np.allclose(np.diag(root), sds, rtol=1e-6, atol=0)
        lines = [
            (labels[entry], self._wording(mean, sd) + ", correlated with the others" * is_joint)
            for entry, mean, sd in zip(entries, means, sds, strict=True)
        ]
        first = labels[0] + " + the terms' part at their means" * bool(self.follows[:, 0].any())
        intercept = [(first, self._wording(self.affine.shift[0], self.first_sd))]
        constants = [
            (labels[entry], "0") for entry in np.flatnonzero(~self.affine.is_live).tolist()
        ]
        return intercept * bool(self.is_default[0]) + lines + constants


@dataclass(frozen=True)
class ZeroSumNormal(Normal):
    """For logits and shifts. Each prior holds in every class, given that they sum to zero."""

    n_tied = 1

    def from_user(self, shown: np.ndarray) -> np.ndarray:
        return centred(super().from_user(shown))

    def given(self, stated: Sequence[Statement]) -> Self:
        def as_normal(each: Statement) -> Statement:
            arguments: dict = each.prior.parameters
            is_same = each.prior.name == "ZeroSumNormal"
            return each._replace(prior=Prior("Normal", **arguments)) if is_same else each

        return super().given(list(map(as_normal, stated)))

    def check(self, needs_mode: bool) -> None:
        super().check(needs_mode)
        for each in self.stated:
            if (normal := each.as_normal()) is not None:
                is_centred = not normal[0].any()
            else:
                from bayes_models.priors.laws import law_of

                is_centred = law_of(each).is_centred
            if not is_centred:
                raise each.refuse(
                    "these sum to zero over the components, so their prior must be centred on "
                    "zero and unbounded"
                )

    def under(self, target: Target, n_rows: int) -> Logits:
        lines = cast(Real, super().under(target, n_rows))
        return Logits(contrasts(n_rows), self.n_free, 0.0, lines)

    def words(self, name: str, labels: Sequence[str]) -> list[str]:
        lines, n_stated = super().words(name, labels), len(self.stated)
        given = [f"{line}, given that they sum to zero over the classes" for line in lines]
        return given[:n_stated] + lines[n_stated:]

    def _wording(self, mean: float, sd: float) -> str:
        return f"ZeroSumNormal({sd:.4g})"


def contrasts(n_classes: int) -> np.ndarray:
    return np.ascontiguousarray(linalg.helmert(n_classes).T)


def centred(logits: np.ndarray) -> np.ndarray:
    return logits - logits.sum(axis=-2, keepdims=True) / logits.shape[-2]
