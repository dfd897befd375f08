"""A spreadsheet's CSV or TSV, and rows of any other table. The header is the row that names the most fields."""

import contextlib
import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice

from greenline.features.fields import DESCRIBING, folded, meaning_of, misspelling_of
from greenline.features.source import Entry, Findings

Row = tuple[int, list[str]]

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50


def parse(text: str, findings: Findings) -> list[Entry]:
    score, at, delimiter = max((*_header(text, each), each) for each in _DELIMITERS)
    if not score:
        findings.refuse(
            1, "no header row names a column of behaviours. Add one, such as: id,behavior,verification,depends_on"
        )
    rows: list[Row] = []
    try:
        rows.extend(_rows(text, delimiter))
    except csv.Error as error:
        line = rows[-1][0] + 1 + sum(cell.count("\n") for cell in rows[-1][1])
        cure = 'A cell that starts with a quote must end with one, and a quote inside it is doubled ("").'
        findings.refuse(line, f"broken CSV: {error}. {cure}")
    return entries(rows[-at][1], rows[-at + 1 :], findings)


def header_score(cells: list[str]) -> int:
    """How many fields the row names, if one of them describes a feature."""
    meanings = {meaning_of(cell) or meaning_of(misspelling_of(cell) or "") for cell in cells if len(cell) < 60} - {None}
    return len(meanings) if meanings.intersection(DESCRIBING) else 0


def entries(header: list[str], rows: Iterable[Row], findings: Findings) -> list[Entry]:
    found, names = [], [folded(cell) for cell in header]
    for line, cells in rows:
        filled = [cell for cell in cells if cell]
        if not filled or (folded(cells[0]) == names[0] and [folded(cell) for cell in cells] == names):
            continue
        if any(cells[len(header) :]):
            findings.fault(line, f"this row has more cells than the header's {len(header)}. Quote cells with commas.")
            continue
        entry = Entry(line=line)
        for name, cell in zip(header, cells, strict=False):
            if name and cell:  # a tracker's export repeats a column for each of its values
                entry[name] = f"{entry[name]}\n{cell}" if name in entry else cell
        if len(header) > 1 and _is_remark(header[0], cells):
            findings.warn(line, f"the row `{filled[0][:40]}` is a remark or a total, and was left out.")
        elif entry:
            found.append(entry)
    return found


def _is_remark(column: str, cells: list[str]) -> bool:
    """A total, or words alone in the first column, such as a section's name where an id should stand."""
    alone = not any(cells[1:]) and " " in cells[0] and (meaning_of(column) not in DESCRIBING or cells[0][0] == "#")
    return alone or folded(cells[0]) in ("total", "totals", "subtotal", "grandtotal")


def _header(text: str, delimiter: str) -> tuple[int, int]:
    """The best row's score, and its index negated. A header is wider than the titles above it."""
    scores, widest = [(0, 0)], 0
    with contextlib.suppress(csv.Error):  # a wrong delimiter breaks the quoting
        for at, (_, cells) in enumerate(islice(_rows(text, delimiter), _HEADER_WITHIN)):
            score, width = header_score(cells), sum(map(bool, cells))
            scores.append((score * (width > widest or score == width > 1 or widest == score == 1 == len(cells)), -at))
            widest = max(widest, width)
    return max(scores)


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    for cells in reader:
        yield line, [cell.strip() for cell in cells]
        line = reader.line_num + 1
