"""Progress on standard error, for work that turns out to be long."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_wanted = ContextVar("progress", default=True)


@contextmanager
def reporting(wanted: bool) -> Iterator[None]:
    """Unless progress is wanted, silence all the work within."""
    token = _wanted.set(bool(wanted) and shown())
    try:
        yield
    finally:
        _wanted.reset(token)


def shown() -> bool:
    return _wanted.get()


def tracked[T](items: Sequence[T], task: str) -> Iterable[T]:
    """Iterate over `items`, with a bar that appears only after a few seconds."""
    return bar(task, iterable=items) if shown() and len(items) > 1 else items


def bar(task: str, **options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(desc=task, delay=3, leave=False, mininterval=1, disable=not shown(), **options)


def announce(message: str) -> None:
    """Say what slow step comes next."""
    if shown():
        print(message, file=sys.stderr, flush=True)
