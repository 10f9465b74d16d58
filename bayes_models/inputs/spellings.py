"""What a cell means, and when two spellings are one level."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np

from bayes_models.support.options import listing

type Level = bool | int | float | str
type Key = float | str

MOST_LEVELS = 250  # a level is coded in a byte, beside the codes for missing and unknown
LONGEST_SCALE = 21  # in common use: 0 to 10 by halves
NO_AND_YES = (
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("f", "t"),
    ("absent", "present"),
    ("disagree", "agree"),
    ("incorrect", "correct"),
    ("wrong", "right"),
    ("negative", "positive"),
    ("fail", "pass"),
    ("-", "+"),
    ("off", "on"),
    ("low", "high"),
)
_INITIALS = ({"n", "y"}, {"f", "t"}, {"f", "m"})
_WIDE = re.compile("[\uff00-\uffef\ufb00-\ufb06]+")  # full and half widths, and ligatures
# Pairs of alleles, in lower case: aa, a/a, a1a1, aabb.
_GENOTYPE = re.compile(r"(?:([^\W\d_]\d?)[/|:]?\1[ /;,]?)+")


def plain_form(text: str) -> str:
    """One form for composed, decomposed and full-width letters. Unlike NFKC, this keeps apart what
    looks different, such as 10² and 102."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _WIDE.sub(_narrowed, text))


def _narrowed(found: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", found[0])


def key_of(cell: object) -> Key | None:
    """What a cell means once case, spaces, a full stop and type are set aside; None if missing."""
    if isinstance(cell, bool | np.bool_):
        return float(cell)
    text = " ".join(plain_form(str(cell)).split()).casefold()
    try:
        number = float(text)
    except ValueError:
        return (text.removesuffix(".") if text[-3:-1].isalpha() else text) or None
    return None if np.isnan(number) else number


def sort_key(key: Key) -> tuple[bool, Key]:
    return isinstance(key, str), key


def level_of(cell: object, as_declared: bool = False) -> Level:
    """A cell as a plain value. Only a declared category keeps its stray spaces."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    if isinstance(cell, int | float):
        return cell
    return str(cell) if as_declared else " ".join(plain_form(str(cell)).split())


def merge_notes(merges: tuple[str, ...]) -> list[str]:
    rest = f", and {len(merges) - 4} more" * (len(merges) > 4)
    advice = "To keep them apart, make the column a pandas categorical."
    note = f"Spellings were merged into one level: {'; '.join(merges[:4])}{rest}. {advice}"
    return [note] if merges else []


def are_one_level(name: str, spellings: list[str], keys: Collection[Key | None]) -> bool:
    """Whether spellings with one key are a word typed in several ways, or codes in which case
    counts. ``keys`` are those of the whole column."""
    key, spellings = key_of(spellings[0]), sorted({each.removesuffix(".") for each in spellings})
    if len(spellings) == 1:
        return True
    if not isinstance(key, str) or key in ("no", "on") or any(set(keys) <= p for p in _INITIALS):
        return True
    if _GENOTYPE.fullmatch(key):
        if len(keys) == 1 or any(not (s.isupper() or s.islower()) for s in spellings):
            return False
    elif (n_letters := sum(map(str.isalpha, key))) > 2 or len(key) > 4:
        return True
    elif len(keys) == 1:  # merged, the column would say nothing
        return False
    elif n_letters == 2 and set(spellings) <= {key, key.upper(), key.title()}:
        return True
    raise ValueError(
        f"Column {name!r} holds {listing(spellings)}, which could be one level or several. Write "
        "them alike if they are one; if not, rename them or make the column a pandas categorical."
    )
