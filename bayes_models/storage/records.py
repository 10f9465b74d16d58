"""Models to the schema's records, and back."""

from msgspec import convert, to_builtins

from bayes_models.factor.model import LinearGaussian
from bayes_models.inference.model import Model
from bayes_models.inputs.table import Columns
from bayes_models.mixture.components import (  # noqa: F401  (defines their kinds)
    count_lines,
    counts,
    custom,
    linear,
    measurements,
    ordinal,
)
from bayes_models.mixture.model import Mixture
from bayes_models.mixture.part import Part
from bayes_models.storage import schema
from bayes_models.storage.schema import KINDS, Tagged

_MODELS: dict[str, type] = {each.kind: each for each in (Mixture, LinearGaussian)}


def copied[T](record: object, kind: type[T]) -> T:
    """As another class with the same attributes. Each value is checked against its type."""
    return convert(record, kind, from_attributes=True)


def to_record(value: Model | Part) -> Tagged:
    fields: object = value
    if isinstance(value, Mixture):
        gate, *components = map(to_record, value.parts)
        parts = {"gate": gate, "components": components}
        fields = value.__getstate__() | parts
    record = copied(fields, KINDS[value.kind]) if value.kind in KINDS else fields
    return Tagged(value.kind, to_builtins(record, enc_hook=lambda number: number.item()))


def from_record(tagged: Tagged) -> Model | Part:
    kinds: dict[str, type] = Part.kinds | _MODELS
    if tagged.kind not in kinds:
        raise LookupError(
            f"it holds a {tagged.kind!r} component. Import the code that defines it, if it is yours"
        )
    if tagged.kind != Mixture.kind:
        return copied(convert(tagged.fields, KINDS.get(tagged.kind, dict)), kinds[tagged.kind])
    record = convert(tagged.fields, schema.Mixture)
    gate, *components = map(from_record, (record.gate, *record.components))
    columns = copied(record.columns, Columns)
    return Mixture(columns, gate, tuple(components), record.target, record.is_grouped)  # type: ignore[arg-type]
