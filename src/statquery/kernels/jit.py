"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _Cache(FunctionCache):
    """A cache that is damaged, or cannot be written, costs a compilation and no more."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all of its compiler. Code that hashes nothing, as with a set or
        a dict, needs only the runtime."""
        try:
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):  # it first reads the index, which may still be damaged
            super().save_overload(*arguments)


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile serially and without the GIL, cached on disk where a folder is writable.

    The cache misses edits to callees in other files, so a kernel calls only its own file's.
    """
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that may reorder its sums, which lets them use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract"})
