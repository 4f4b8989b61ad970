"""Parts: named tuples of arrays whose plain methods also run in compiled code.

A part's fields are C-ordered arrays, numbers that never change, other parts, or tuples of these.
A field whose name ends in ``scratch`` is working space: it is never saved or compared.

The package's own parts compile without reference counting, which would cost more than their
arithmetic. So they neither make nor return arrays: they write into those that they hold or are
handed, and leave the rare step that needs NumPy's linear algebra to an `allocating` function.
"""

import inspect
import itertools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.datamodel import models
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import register_jitable, register_model

from untuned.core.inlining import InlineOnly

_methods: dict[type, dict[str, Callable[..., Any]]] = {}
_serials = itertools.count(1)


def is_built_in(definition: Any) -> bool:
    """Return whether a class or function is defined in this package."""
    return bool(definition.__module__.startswith("untuned."))


def _register_function[Function: Callable[..., Any]](
    function: Function, *, inlined: bool = True, allocates: bool = False, fastmath: Any = False
) -> Function:
    allocates = allocates or not is_built_in(function)
    pipeline = {} if allocates else {"pipeline_class": InlineOnly}
    options = {"forceinline": inlined, "_nrt": allocates, "fastmath": fastmath}
    register_jitable(error_model="numpy", **options, **pipeline)(function)
    return function


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Let parts call a plain function. It stays callable from Python."""
    return _register_function(function)


def outlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but never inlined, so that a tight loop gets registers of its own."""
    return _register_function(function, inlined=False)


def reassociating[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but sums may be reordered, which lets them use vector instructions."""
    return _register_function(function, fastmath={"reassoc"})


def allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but free to make temporary arrays. It must not return an array."""
    return _register_function(function, inlined=False, allocates=True)


def part[Class: type](cls: Class) -> Class:
    """Make the methods of a ``NamedTuple`` callable from compiled code.

    Examples
    --------
    >>> from typing import NamedTuple
    >>> import numpy as np
    >>> @part
    ... class Total(NamedTuple):
    ...     sum: np.ndarray  # a number that changes lives in an array
    ...     def add(self, value):
    ...         self.sum[0] += value
    """
    if not (issubclass(cls, tuple) and hasattr(cls, "_fields")):
        raise TypeError(f"@part needs a typing.NamedTuple; {cls.__name__} is not one.")
    methods = {
        name: member
        for name, member in vars(cls).items()
        if inspect.isfunction(member) and member.__module__ == cls.__module__
    }
    if not cls._fields:
        raise TypeError(f"{cls.__name__} needs a field: Numba cannot pass a part that has none.")
    if reserved := {"count", "index"} & {*cls._fields, *methods}:
        raise TypeError(
            f"{cls.__name__} cannot use the name {min(reserved)!r}: every tuple has it."
        )
    # Numba tells classes apart by name, so a re-run notebook cell would run the old class.
    if not is_built_in(cls):
        cls.__name__ += f"_{next(_serials)}"
    elif any(other.__name__ == cls.__name__ for other in _methods):
        raise TypeError(f"There is already a part named {cls.__name__}.")
    _methods[cls] = {name: kernel(method) for name, method in methods.items()}
    return cls


class _BoundMethod(types.BoundFunction):  # type: ignore[misc]
    """The type of ``part.method``: a compiled function with the part as its first argument."""

    def __init__(self, function: Any, this: Any) -> None:
        self.function = function
        super().__init__(function.templates[0], this)

    def copy(self, this: Any) -> _BoundMethod:
        return _BoundMethod(self.function, this)

    @property
    def key(self) -> Any:
        return self.function, self.this

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        return self.function.get_call_type(context, (self.this, *args), keywords).as_method()

    def get_impl_key(self, signature: Any) -> Any:
        return self.function.get_impl_key(signature)


class _Methods(AttributeTemplate):  # type: ignore[misc]
    """Finds a method by its class, so that two parts may use one name differently."""

    key = types.BaseNamedTuple

    def generic_resolve(self, this: Any, name: str) -> _BoundMethod | None:
        method = _methods.get(this.instance_class, {}).get(name)
        return _BoundMethod(self.context.resolve_value_type(method), this) if method else None


infer_getattr(_Methods)
register_model(_BoundMethod)(models.handle_bound_function)
