"""Writing files so that a failure leaves the earlier ones whole."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import copymode

from bayes_splines.errors import InputError


@contextmanager
def replacing(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Give a draft path for each file, and move the drafts into place once all are written."""
    targets = [path.expanduser().resolve() for path in paths]
    for target in targets:
        if not target.parent.is_dir():
            raise InputError(f"There is no folder {target.parent} to write in. Create it first.")
        if target.exists() and not target.is_file():
            raise InputError(
                f"{target} is not a file, so it cannot be replaced. Choose another name."
            )
    try:
        with ExitStack() as stack:
            drafts = [stack.enter_context(_draft_of(target)) for target in targets]
            yield drafts
            for draft, target in zip(drafts, targets, strict=True):
                if target.exists():
                    copymode(target, draft)
                draft.replace(target)
    except OSError as error:
        cause = (
            f"{error.strerror or error}. Nothing was replaced: free some room, or write elsewhere"
        )
        raise OSError(error.errno, f"Could not write in {targets[0].parent}: {cause}.") from error


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=target.parent) as folder:
        yield Path(folder) / target.name
