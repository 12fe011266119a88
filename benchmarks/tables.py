"""Printing results as the Markdown that the manual holds."""

import pandas as pd


def markdown(table: pd.DataFrame) -> str:
    rows = [
        [table.index.name or "", *table.columns],
        ["---"] * (table.shape[1] + 1),
        *table.itertuples(),
    ]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows) + "\n"


def print_header(*columns: str) -> None:
    """Start a table whose rows are printed one by one, as they are measured."""
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
