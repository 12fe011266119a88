"""Progress on standard error, for work that turns out to be long."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any


def tracked[T](items: Sequence[T], task: str, show: bool = True) -> Iterable[T]:
    """Iterate over `items`, with a bar that appears only after a few seconds."""
    if not show or len(items) < 2:
        return items
    return bar(task, iterable=items)


def bar(task: str, **options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(desc=task, delay=3, leave=False, mininterval=1, **options)


def announce(message: str, show: bool = True) -> None:
    """Say what slow step comes next."""
    if show:
        print(message, file=sys.stderr, flush=True)
