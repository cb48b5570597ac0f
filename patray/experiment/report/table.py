"""A table of the report, and its CSV and LaTeX forms. In both, text stays text."""

import csv
import io
import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Figure:
    """A measured number."""

    value: float
    deviation: float | None = None
    stars: str = ""
    p: float | None = None
    digits: int = 1
    best: bool = False

    @property
    def text(self) -> str:
        return f"{self.value:,.{self.digits}f}"

    @property
    def spread(self) -> str:
        return "" if self.deviation is None else f"{self.deviation:.{self.digits}f}"


@dataclass(frozen=True)
class Row:
    cells: list[str | Figure]
    published: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: list[str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1
    """How many columns, from the left, hold words and not numbers."""

    def to_csv(self) -> str:
        """A column whose figures have deviations or tests is followed by its `sd` and `p` columns."""
        extras = []
        for index in range(len(self.columns)):
            figures = [cell for row in self.rows if isinstance(cell := row.cells[index], Figure)]
            has = {
                "sd": any(f.deviation is not None for f in figures),
                "p": any(f.p is not None for f in figures),
            }
            extras.append([name for name, present in has.items() if present])
        text = io.StringIO()
        writer = csv.writer(text)
        names = zip(self.columns, extras, strict=True)
        writer.writerow(
            _inert(f"{column} {extra}".strip()) for column, more in names for extra in ["", *more]
        )
        for row in self.rows:
            line: list[object] = []
            for cell, more in zip(row.cells, extras, strict=True):
                if isinstance(cell, Figure):
                    values = [cell.value, *({"sd": cell.deviation, "p": cell.p}[extra] for extra in more)]
                    line += [None if value is None else f"{value:.10g}" for value in values]
                else:
                    line += [_inert(cell), *[None] * len(more)]
            writer.writerow(line)
        return text.getvalue()

    def to_latex(self) -> str:
        """A `table` environment that needs the booktabs and graphicx packages."""
        prose = self.text_columns == len(self.columns)
        shape = "l" * self.text_columns + "r" * (len(self.columns) - self.text_columns)
        if prose:
            shape = f"p{{{0.8 / len(self.columns):.2f}\\linewidth}}" * len(self.columns)
        body = [
            " & ".join(_latex_cell(cell, row.published) for cell in row.cells) + r" \\" for row in self.rows
        ]
        caption = " ".join([re.sub(r"^Table \d+\. ", "", self.title).rstrip(".") + ".", *self.notes])
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_escape(caption)}}}",
            rf"\label{{tab:{self.name}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{shape}}}",
            r"\toprule",
            " & ".join(_latex_cell(column, False) for column in self.columns) + r" \\",
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def _escape(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split()).translate(_LATEX)


def _latex_cell(cell: str | Figure, published: bool) -> str:
    if isinstance(cell, str):
        return rf"\textit{{{_escape(cell)}}}" if published and cell else _escape(cell)
    value = rf"\textbf{{{cell.text}}}" if cell.best else cell.text
    return (
        value
        + (f"$^{{{cell.stars}}}$" if cell.stars else "")
        + (rf" $\pm$ {cell.spread}" if cell.spread else "")
    )
