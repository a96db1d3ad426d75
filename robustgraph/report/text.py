"""Any command's results for a terminal. An audit's end with its verdict."""

import io

from robustgraph.report import tables
from robustgraph.report.tables import Content
from robustgraph.report.verdict import is_in_verdict, verdict


def as_text(content: Content, width: int = 110) -> str:
    from rich import box, console, table

    screen = console.Console(
        file=io.StringIO(), width=width, markup=False, emoji=False, highlight=False, force_jupyter=False
    )
    is_audit = content["command"] == "audit"
    with screen.capture() as captured:
        screen.print(tables.dataset_line(content))
        for title, header, rows in tables.all_tables(content):
            columns = [
                table.Column(name, justify="right" if i else "left", overflow="fold")
                for i, name in enumerate(header)
            ]
            drawn = table.Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
            for row in rows:
                drawn.add_row(*row)
            screen.print(f"\n{title}")
            screen.print(drawn)
        screen.print()
        for note in tables.all_notes(content):
            if not (is_audit and is_in_verdict(note)):
                screen.print(note if note.is_warning else f"Note: {note}", soft_wrap=True)
    shown = "\n".join(line.rstrip() for line in captured.get().rstrip().splitlines())
    if not is_audit:
        return shown
    # The terminal breaks the lines, so that a sentence can be searched for in a log.
    headline, findings = verdict(content)
    return "\n\n".join([shown, headline, *(f"{finding.topic}: {finding.text}" for finding in findings)])
