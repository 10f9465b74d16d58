"""The options of reading a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bayes_models.inputs.dates import ORDERS
from bayes_models.support.options import check_choice, check_count

_USUAL_MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null", ".", "?")


@dataclass(frozen=True)
class FileFormat:
    """The arguments of ``read_table``. With ``are_flags``, messages spell them for a shell."""

    sheet: str | None = None
    sep: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    skip_under_header: int | None = None
    skip_footer: int | None = None
    na: Sequence[str] = ()
    usual_na: bool = True
    are_flags: bool = False

    def __post_init__(self) -> None:
        for name in ("skip_rows", "skip_under_header", "skip_footer"):
            if (count := getattr(self, name)) is not None:
                check_count(self.option(name), count, least=0)
        for name, choices in {"decimal": ".,", "dates": ORDERS, "header": (True, False)}.items():
            check_choice(self.option(name), getattr(self, name), [None, *choices])

    def option(self, name: str, value: object = None) -> str:
        if not self.are_flags:
            return name if value is None else f"{name}={value!r}"
        shown = ("yes" if value else "no") if isinstance(value, bool) else value
        return "--" + name.replace("_", "-") + ("" if value is None else f" {shown}")

    @cached_property
    def missing_words(self) -> frozenset[str]:
        """In lower case."""
        own = (code.strip().lower() for code in self.na)
        return frozenset(["", *(_USUAL_MISSING if self.usual_na else ()), *own])
