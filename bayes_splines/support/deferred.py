"""An array for xarray that is computed only when it is read."""

from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from bayes_splines.support import limits
from bayes_splines.support.arrays import Array
from bayes_splines.support.threads import single_threaded


class _Deferred(BackendArray):
    def __init__(self, compute: Callable[[], Array], shape: tuple[int, ...], dtype: Any) -> None:
        self.compute = compute
        self.shape = shape
        self.dtype = np.dtype(dtype)

    @cached_property
    def values(self) -> Array:
        limits.check_draw_cells(prod(self.shape[:-1]), self.shape[-1])
        with single_threaded():
            return self.compute().astype(self.dtype, copy=False).reshape(self.shape)

    def __getitem__(self, key: Any) -> Array:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.values.__getitem__)

    def __deepcopy__(self, memo: Any) -> "_Deferred":
        return _Deferred(self.compute, self.shape, self.dtype)


def on_request(compute: Callable[[], Array], shape: tuple[int, ...], dtype: Any) -> Any:
    """Draws in all but the last axis, by values in the last."""
    return indexing.LazilyIndexedArray(_Deferred(compute, shape, dtype))
