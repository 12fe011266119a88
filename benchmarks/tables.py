"""Printing results as the Markdown that the manual holds."""

import pandas as pd


def markdown(table: pd.DataFrame) -> str:
    rows = [
        [table.index.name or "", *table.columns],
        ["---"] * (table.shape[1] + 1),
        *table.itertuples(),
    ]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows) + "\n"
