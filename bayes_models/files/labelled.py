"""SPSS and Stata files, with their value labels and declared missing codes."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import pyreadstat

from bayes_models.files.contents import Contents
from bayes_models.files.form import FileFormat
from bayes_models.inputs.spellings import LONGEST_SCALE, key_of, level_of
from bayes_models.support.options import listing, warn
from bayes_models.support.rehearsal import rehearse

type Code = float | str

_WITH_CODES, _TRIAL_ROWS = {"user_missing": True}, 1000


def read_labelled(path: Path, form: FileFormat) -> Contents:
    shared: dict = {"encoding": form.encoding, "dates_as_pandas_datetime": True}
    # Stata's missing codes, .a to .z, are read as NaN.
    reader, own = ("read_dta", {}) if path.suffix.lower() == ".dta" else ("read_sav", _WITH_CODES)
    trial = {"encoding": form.encoding, "row_limit": _TRIAL_ROWS, "output_format": "dict", **own}
    rehearse("pyreadstat", f"pyreadstat.{reader}(path, **{trial!a})", path)
    values, about = getattr(pyreadstat, reader)(path, **shared, **own)
    codes, columns, own_missing = {}, {}, set(map(key_of, form.na))
    for name, column in values.infer_objects().items():
        ranges = about.missing_ranges.get(name, [])
        labels: dict = about.variable_value_labels.get(name, {})
        if column.dtype.kind in "iuf":
            labels = {code: text for code, text in labels.items() if not isinstance(code, str)}
        labelled = pd.Series(list(labels), dtype=object).infer_objects()
        named = [
            code for code, text in labels.items() if own_missing & {key_of(code), key_of(text)}
        ]
        column = column.mask(_is_missing(column, ranges, named))
        kept = sorted(labelled[~_is_missing(labelled, ranges, named)]) if labels else []
        columns[name] = _with_labels(column, {code: labels[code].strip() for code in kept})
        if columns[name] is not column:
            codes[name] = column
    values = pd.DataFrame(columns)
    return Contents(values, lambda names: values[names], codes)


def _is_missing(column: pd.Series, ranges: list, named: list[Code]) -> pd.Series:
    found = column.isin(["", *named])
    for each in ranges:
        low, high = each["lo"], each["hi"]
        found |= column.between(low, high) if low != high else column.isin([low])
    return found


def _with_labels(column: pd.Series, labels: Mapping[Code, str]) -> pd.Series:
    """A scale may have labels at its ends alone. A measurement with a labelled value stays one."""
    if not labels or column.dtype.kind == "M":
        return column
    seen = set(column.dropna().unique().tolist())
    if (bare := seen - labels.keys()) and column.dtype.kind in "iuf":
        is_scale = len(seen | labels.keys()) <= LONGEST_SCALE and not any(a % 1 for a in seen)
        if not (is_scale and min(labels) <= min(seen) and len(labels) > 1):
            if found := [f"{level_of(code)} = {labels[code]}" for code in labels if code in seen]:
                warn(
                    f"Column {column.name!r} is read as numbers, of which only some have a label "
                    f"({listing(found, 3)}). If those are missing codes, pass them in na (--na)."
                )
            return column
    texts = {code: labels.get(code) or str(level_of(code)) for code in sorted({*labels, *bare})}
    uses = Counter(texts.values())
    names = [text if uses[text] == 1 else f"{text} ({level_of(a)})" for a, text in texts.items()]
    places = pd.Index(list(texts)).get_indexer(column)
    return pd.Series(pd.Categorical.from_codes(places, names, ordered=True), name=column.name)
