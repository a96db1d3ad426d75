"""Tables as Markdown and LaTeX, and an audit's summary for a pull request."""

import re
from collections.abc import Sequence

from robustgraph.report import repeat, tables
from robustgraph.report.tables import Content, Table
from robustgraph.report.verdict import is_in_verdict, verdict

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
}
_LATEX |= {"±": r"$\pm$", "×": r"$\times$", "<": "$<$", ">": "$>$", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {"α": r"$\alpha$", "β": r"$\beta$", "μ": r"$\mu$"} | {sign: "\\" + sign for sign in "&%$#_{}"}


def _escaped(plain: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(plain.split()))


def _markdown_tables(shown: Sequence[Table]) -> list[str]:
    lines = []
    for table in shown:
        header, *body = ("| " + " | ".join(map(_escaped, row)) + " |" for row in [table.header, *table.rows])
        lines += ["", _escaped(table.title), "", header, "|---|" + "--:|" * (len(table.header) - 1), *body]
    return lines


def markdown(title: str, shown: Sequence[Table], notes: Sequence[str]) -> str:
    lines = [f"# {_escaped(title)}", *_markdown_tables(shown), "", *(f"- {_escaped(note)}" for note in notes)]
    return "\n".join(lines) + "\n"


def latex(shown: Sequence[Table], notes: Sequence[str]) -> str:
    """Returns `table` environments that need only the booktabs package."""

    def text(plain: str) -> str:
        return "".join(_LATEX.get(letter, letter) for letter in " ".join(plain.split()))

    lines = [f"% {text(note)}" for note in notes]
    for table in shown:
        header, *body = (" & ".join(map(text, row)) + r" \\" for row in [table.header, *table.rows])
        lines += [r"\begin{table}", r"\centering\scriptsize", rf"\caption{{{text(table.title)}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}", r"\toprule", header, r"\midrule"]
        lines += [*body, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def audit_files(content: Content) -> dict[str, str]:
    """Returns `summary.md`, `table.md` and `table.tex`, from the part of the results that may be shared."""
    title = f"Robustness audit of {repeat.audited(content)}"
    shown = [*tables.score_tables(content, name_worst=False), *tables.certificate_tables(content)]
    warnings = [note for note in tables.all_notes(content) if note.is_warning]
    remarks = ["Each figure is a mean ± one standard deviation over the seeds."] * (
        content["rows"][0]["seeds"] > 1
    )
    headline, findings = verdict(content)
    summary = [
        f"## {_escaped(title)}",
        "",
        f"**{_escaped(headline)}**",
        "",
        *(f"- **{finding.topic}.** {_escaped(finding.text)}" for finding in findings),
        *(f"- {_escaped(note)}" for note in warnings if not is_in_verdict(note)),
        *_markdown_tables(shown),
        "",
        _escaped(repeat.provenance(content)),
    ]
    return {
        "summary.md": "\n".join(summary) + "\n",
        "table.md": markdown(title, shown, [*remarks, *warnings]),
        "table.tex": latex(shown, [*remarks, *warnings]),
    }
