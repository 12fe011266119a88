"""Size limits. Each is checked before the memory that it guards is allocated."""

from bayes_splines.errors import InputError

COEFFICIENTS = 4_000
GROUPS = 50_000
EFFECTS = 200_000
SMOOTHER_ROWS = 10_000
MATRIX_CELLS = 100_000_000
DRAW_CELLS = 250_000_000
GRID_POINTS = 10_000_000


def check_coefficients(count: int) -> None:
    """The closed forms hold dense matrices of `count` × `count`."""
    if count > COEFFICIENTS:
        raise InputError(
            f"The model has {count:,} coefficients and the limit is {COEFFICIENTS:,}. "
            "Lower k, or merge rare levels of the factors."
        )


def check_groups(count: int) -> None:
    """The largest grouping has no columns, but has its own draws."""
    if count > GROUPS:
        raise InputError(
            f"re() has {count:,} groups and the limit is {GROUPS:,}. Fit a sample of them."
        )


def check_effects(count: int) -> None:
    """Each group of a random curve has k coefficients."""
    if count > EFFECTS:
        raise InputError(
            f"The groups' curves have {count:,} coefficients and the limit is {EFFECTS:,}. "
            "Lower their k, or fit a sample of the groups."
        )


def check_smoother_rows(rows: int) -> None:
    """The smoother matrix is dense, `rows` × `rows`."""
    if rows > SMOOTHER_ROWS:
        raise InputError(
            f"The smoother matrix of {rows:,} rows is past the limit of {SMOOTHER_ROWS:,}. "
            "Use leverage for its diagonal, edf for its trace, or equivalent_kernel() for one row."
        )


def check_matrix_cells(rows: int, coefficients: int) -> None:
    """A model that visits every row in each step holds its whole design matrix."""
    if rows * coefficients > MATRIX_CELLS:
        raise InputError(
            f"A model of {rows:,} rows × {coefficients:,} coefficients is past the limit of "
            f"{MATRIX_CELLS:,} cells. Aggregate or subsample the rows, lower k, or fit a Gaussian "
            "model with constant noise, whose cost does not grow with the rows."
        )


def check_draw_cells(draws: int, width: int) -> None:
    """Draws that are returned whole take 8 bytes for each of `draws` × `width` values."""
    if draws * width > DRAW_CELLS:
        raise InputError(
            f"{draws:,} draws of {width:,} values each is past the limit of {DRAW_CELLS:,}. "
            "Ask for fewer rows or draws, or use predict(), which keeps no draws."
        )


def check_curve_cells(draws: int, points: int) -> None:
    """The same for a curve, which needs many points if it holds many cycles."""
    if draws * points > DRAW_CELLS:
        raise InputError(
            f"{draws:,} draws of a curve at {points:,} points is past the limit of {DRAW_CELLS:,}. "
            "Take a stretch of it with between(), or fit with fewer draws."
        )


def check_grid_points(points: float) -> None:
    """A grid that is too coarse for a cycle would show a slow wave that does not exist."""
    if points > GRID_POINTS:
        raise InputError(
            f"Following every cycle takes {points:,.0f} points and the limit is {GRID_POINTS:,}. "
            "Give the place in the cycle a column of its own."
        )
