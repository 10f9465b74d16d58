"""What a file holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True)
class Contents:
    """``values`` are numbers or dates wherever a column reads as such. ``written`` gives columns as
    they stand, for what must not be reinterpreted: group labels, and what is only passed along.
    ``codes`` are the numbers behind the columns that have value labels."""

    values: pd.DataFrame
    written: Callable[[list[str]], pd.DataFrame]
    codes: Mapping[str, pd.Series] = field(default_factory=dict)

    @classmethod
    def typed(cls, values: pd.DataFrame) -> Contents:
        return cls(values, lambda names: values[names])

    def numbers(self, names: list[str]) -> pd.DataFrame:
        """These columns, with codes in place of value labels."""
        chosen = self.values[names].copy(deep=False)
        for name in self.codes.keys() & set(names):
            chosen[name] = self.codes[name]
        return chosen
