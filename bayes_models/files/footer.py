"""Notes and totals under a table."""

import re

import numpy as np
import pandas as pd
from pyarrow import compute as pc

from bayes_models.files.form import FileFormat
from bayes_models.files.grid import Grid
from bayes_models.support.options import listing, warn

_NOTE = re.compile(r"```|\x1a|[#*†].*|\w+:\s.*|(\S+\s+){3}.*", re.DOTALL)
_SUMMARY = re.compile(
    r"(?i)((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt|mean|average|合计|合計)\W?"
)
_ROUNDING = 1e-4  # of a total that is shown with fewer digits than it has


def is_footnote(cells: list[str], width: int) -> bool:
    """A sentence that stands alone at the start of a row. A comma may have cut it in a few."""
    text = " ".join(filled := [cell for cell in cells if cell]).strip()
    is_alone = bool(cells[0]) and width > 1 and len(filled) <= max(1, (width - 1) // 2)
    return is_alone and bool(_NOTE.fullmatch(text)) and not any(map(str.isdigit, filled))


def without_footnotes(grid: Grid) -> Grid:
    """Among words, a sentence alone could be a row whose other cells are missing. It is a note if
    it stands under numbers, or apart from the table."""
    is_used, kept = grid.is_filled.any(axis=0), np.ones(grid.height, bool)
    for place in np.flatnonzero(is_used)[:0:-1]:
        cells = grid.row(place)
        if any(cells[1:]) or not is_footnote(cells, grid.width):
            break
        above = grid.column(0)[:place]
        is_numeric = pc.mean(pc.match_substring_regex(above, r"^[-+.,\d]*$")).as_py() > 0.5
        is_marked = re.match(r"\w+:\s|[#*†`]", cells[0]) and cells[0] not in above.to_pylist()
        if is_numeric or is_marked or not is_used[place - 1]:
            kept[place:] = False
    return grid.only(rows=kept)


def summary_label(grid: Grid) -> str | None:
    """The word, such as Total, with which the last row and no other begins."""
    place, cell = next((at, cell) for at, cell in enumerate(grid.row(grid.height - 1)) if cell)
    is_only = _SUMMARY.fullmatch(cell) and pc.sum(pc.equal(grid.column(place), cell)).as_py() == 1
    return cell if is_only else None


def is_total(above: pd.DataFrame, last: pd.DataFrame, label: str | None, form: FileFormat) -> bool:
    """Whether the last row holds totals. It takes both a label and the sums to be sure."""
    shared = above.select_dtypes("number").columns.intersection(
        last.select_dtypes("number").dropna(axis=1).columns
    )
    rows, claimed = above[shared].to_numpy(float), last[shared].to_numpy(float)[0]
    with np.errstate(all="ignore"):
        are_sums = np.isclose(np.nansum(rows, axis=0), claimed, _ROUNDING, 1e-9)
        are_telling = are_sums & ((np.nan_to_num(rows) != 0).sum(axis=0) > 2) & (claimed != 0)
    if label and are_telling.any() and are_sums.mean() > 0.5:
        warn(f"The last row ({label!r}) holds the totals of the others, and is left out.")
        return True
    if label or (are_sums.all() and are_telling.sum() > 1):
        shown = listing([label] if label else claimed[:3].tolist())
        raise ValueError(
            f"the last row ({shown}) looks like totals or means. Pass "
            f"{form.option('skip_footer', 1)} to leave it out, or {form.option('skip_footer', 0)} "
            "if it is data."
        )
    return False
