"""Labelled lines, commands and tables, as several commands print them."""

import textwrap
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stager.util.errors import printable


def print_commands(console: Console, heading: str, commands: Sequence[str]) -> None:
    """Unwrapped, so that they can be pasted."""
    console.print()
    print_line(console, "Next", heading)
    for command in commands:
        console.print(Text(f"  {printable(command)}", "cyan"), soft_wrap=True)


def print_line(console: Console, label: str, text: str, style: str = "bold") -> None:
    # Paths and options stay in one piece, so that they can be pasted.
    lines = textwrap.wrap(printable(text), max(console.width - 9, 20), break_long_words=False, break_on_hyphens=False)
    console.print(Text.assemble((f"{label:9}", style), f"\n{'':9}".join(lines)), soft_wrap=True)


def new_table(*headings: str) -> Table:
    """A heading that starts with a blank is that of a right-aligned column."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading.strip(), justify="right" if heading.startswith(" ") else "left", overflow="fold")
    return table
