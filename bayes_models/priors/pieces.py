"""One PyMC variable in the user's units, from plain distributions on some of its entries each.
Importing this module imports PyMC."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from math import prod
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable

from bayes_models.support.aliases import Tensor

type Map = Callable[[Tensor], Tensor]


class Site(NamedTuple):
    """Where a variable goes. Its shape is ``lead`` and then any ``width``. If it ``is_shared``,
    the first axis only repeats one value."""

    name: str
    dims: tuple[str, ...]
    lead: tuple[int, ...]
    width: int | None
    is_shared: bool = False

    def shape(self, n_entries: int) -> tuple[int, ...]:
        """Of the free values of so many entries."""
        return (*self.lead[self.is_shared :], *[n_entries] * (self.width is not None))


class Standardised(Transform):
    """Samplers move ``(value - center) / unit``. Either may be left to the normal's own."""

    name = "standardised"

    def __init__(self, center: np.ndarray | None = None, unit: np.ndarray | None = None) -> None:
        self.given = center, unit

    def _center_and_unit(self, inputs: Sequence[Variable]) -> list[Tensor]:
        return [pt.as_tensor(inputs[i - 2] if a is None else a) for i, a in enumerate(self.given)]

    def forward(self, value: Tensor, *inputs: Variable) -> Tensor:
        center, unit = self._center_and_unit(inputs)
        return (value - center) / unit

    def backward(self, value: Tensor, *inputs: Variable) -> Tensor:
        center, unit = self._center_and_unit(inputs)
        return center + unit * value

    def log_jac_det(self, value: Tensor, *inputs: Variable) -> Tensor:
        return pt.log(self._center_and_unit(inputs)[1]) + pt.zeros_like(value)


@dataclass(frozen=True)
class Piece:
    """Users see ``show(dist)`` on the ``entries``, and ``read`` undoes that. The density is that of
    ``dist`` less ``log_volume``, unless a ``law`` gives it, with draws of its own. If it
    ``is_shared``, it has one value for all classes even where its site has not."""

    entries: np.ndarray
    dist: Tensor
    transform: Transform | None = None
    _: KW_ONLY
    show: Map | None = None
    read: Map | None = None
    log_volume: float = 0.0
    law: tuple[Map, Tensor] | None = None
    is_shared: bool = False

    def at(self, site: Site) -> Site:
        return site._replace(is_shared=site.is_shared or self.is_shared)

    @property
    def free(self) -> Transform:
        default = _default_transform(self.dist.owner.op, self.dist)
        return self.transform or default or Standardised(np.zeros(()), np.ones(()))

    def shown(self, value: Tensor) -> Tensor:
        return self.show(value) if self.show else value

    def own(self, whole: Tensor, site: Site) -> Tensor:
        value = whole[0] if self.at(site).is_shared else whole
        value = value if site.width is None else value[..., self.entries]
        return self.read(value) if self.read else value


class Joined(Transform):
    """The pieces of one variable, and their transforms side by side. ``complete`` fills in the
    entries that no piece has. The variable's one input is an offset."""

    name = "joined"

    def __init__(self, site: Site, pieces: Sequence[Piece], complete: Map) -> None:
        self.site, self.pieces, self.complete = site, pieces, complete
        shapes = [each.free.forward(each.dist, *each.dist.owner.inputs).shape for each in pieces]
        self.shapes = [tuple(shape.eval(mode="FAST_COMPILE")) for shape in shapes]

    def whole(self, values: Sequence[Tensor], offset: Tensor) -> Tensor:
        site, shown = self.site, [p.shown(v) for p, v in zip(self.pieces, values, strict=True)]
        value = shown[0]
        if site.width is not None:
            entries = [each.entries.ravel() for each in self.pieces]
            flat = [
                a.reshape(each.at(site).shape(len(at))) + pt.zeros(site.shape(len(at)))
                for a, at, each in zip(shown, entries, self.pieces, strict=True)
            ]
            place = np.full(site.width, sum(map(len, entries)))
            place[np.concatenate(entries)] = np.arange(place[0])
            value = pt.concatenate([*flat, pt.zeros(site.shape(1))], axis=-1)[..., place]
        shape = site._replace(is_shared=False).shape(site.width or 0)
        return pt.specify_shape(self.complete(value) + pt.zeros(shape) + offset, shape)

    def draw(self, offset: Tensor, size: Tensor) -> Tensor:
        return self.whole([each.law[1] if each.law else each.dist for each in self.pieces], offset)

    def start(self, variable: Tensor, size: Tensor, offset: Tensor) -> Tensor:
        return self.whole([support_point(each.dist) for each in self.pieces], offset)

    def logp(self, value: Tensor, offset: Tensor) -> Tensor:
        def of(piece: Piece, own: Tensor) -> Tensor:
            return (piece.law[0](own) if piece.law else pm.logp(piece.dist, own)).sum()

        return pt.add(
            *(of(p, p.own(value - offset, self.site)) - p.log_volume for p in self.pieces)
        )

    def _split(self, value: Tensor) -> list[tuple[Piece, Tensor]]:
        ends = np.cumsum([0, *map(prod, self.shapes)])
        parts = (value[ends[i] : ends[i + 1]].reshape(s) for i, s in enumerate(self.shapes))
        return list(zip(self.pieces, parts, strict=True))

    def forward(self, value: Tensor, *inputs: Variable) -> Tensor:
        parts = [
            each.free.forward(each.own(value - inputs[1], self.site), *each.dist.owner.inputs)
            for each in self.pieces
        ]
        flat = pt.concatenate([part.ravel() for part in parts])
        return pt.specify_shape(flat, [sum(map(prod, self.shapes))])

    def backward(self, value: Tensor, *inputs: Variable) -> Tensor:
        parts = [p.free.backward(own, *p.dist.owner.inputs) for p, own in self._split(value)]
        return self.whole(parts, pt.as_tensor(inputs[1]))

    def log_jac_det(self, value: Tensor, *inputs: Variable) -> Tensor:
        pairs = self._split(value)
        logs = (
            p.free.log_jac_det(own, *p.dist.owner.inputs).sum() + p.log_volume for p, own in pairs
        )
        return pt.add(*logs)


def add_variable(
    site: Site,
    pieces: Sequence[Piece],
    label: str,
    complete: Map | None = None,
    offset: Tensor | None = None,
) -> Tensor:
    """To the current model: as a plain distribution where one suffices, else under ``label``."""
    pieces, dims = [each for each in pieces if each.entries.size], site.dims or None
    shape = site._replace(is_shared=False).shape(site.width or 0)
    if not pieces:
        return pm.Deterministic(site.name, (complete or pt.identity)(pt.zeros(shape)), dims=dims)
    first = pieces[0]
    is_plain = not (first.show or first.law or first.at(site).is_shared) and offset is None
    if is_plain and np.array_equal(first.entries, range(site.width or 1)):
        own = {"default_transform": first.transform} if first.transform else {}
        return pm.modelcontext(None).register_rv(first.dist, site.name, dims=dims, **own)
    joined, core = Joined(site, pieces, complete or (lambda a: a)), ",".join("ij"[: len(shape)])
    return pm.CustomDist(
        site.name,
        pt.zeros(shape) if offset is None else pt.specify_shape(offset, shape),
        dist=joined.draw,
        logp=joined.logp,
        support_point=joined.start,
        signature=f"({core})->({core})",
        class_name=label,
        default_transform=joined,
        dims=dims,
    )
