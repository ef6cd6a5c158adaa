"""`stager history`."""

import time

from stager.history import History, histories
from stager.util.errors import StagerError, printable
from stager.util.units import format_size


def _named(name: str | None) -> list[History]:
    found = [history for history in histories() if name in (None, history.name)]
    if name is not None and not found:
        raise StagerError(f"no job named '{name}' is in the history", "`stager history` lists them")
    return found


def show(name: str | None) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    numbers = (Column(title, justify="right", no_wrap=True) for title in ("runs", "files", "stored", "last run"))
    table = Table(Column("name", overflow="fold"), Column("folder", overflow="fold"), *numbers, box=None)
    for history in _named(name):
        if runs := history.all_runs():
            table.add_row(
                printable(history.name),
                printable(history.work_folder),
                str(len(runs)),
                f"{max(part.files for run in runs for part in run.parts):,}",
                format_size(sum(run.size for run in runs)),
                time.strftime("%Y-%m-%d %H:%M", time.localtime(runs[0].started)),
            )
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000
    console.print(table if table.rows else "no job has been recorded yet; see `stager run --name`")


def forget(name: str | None) -> None:
    found = _named(name)
    for history in found:
        history.forget()
        print(printable(f"forgot '{history.name}' in {history.work_folder}"))
    if not found:
        print("nothing to forget")
