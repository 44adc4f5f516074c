"""How this project compiles its hot loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Fast maths, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"},
}
_IN_PLACE: dict[str, Any] = _OPTIONS | {"_nrt": False}


def compiled(function: Function) -> Function:
    """Compile on first use and keep the result on disk."""
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def compiled_in_place(function: Function) -> Function:
    """Like `compiled`, for loops that allocate nothing: no reference counting slows their calls."""
    return cast(Function, numba.njit(cache=True, **_IN_PLACE)(function))


def inlined(function: Function) -> Function:
    """A helper that allocates nothing and is folded into the compiled loops that call it."""
    return cast(Function, numba.njit(forceinline=True, **_IN_PLACE)(function))


def substituted(function: Function) -> Function:
    """Like `inlined`, for one that returns a view of an array."""
    return cast(Function, numba.njit(inline="always")(function))
