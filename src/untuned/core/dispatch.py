"""Calls one method on every part of a tuple, unrolled at compile time.

Numba cannot loop over a tuple whose items have different types. A part that does not define the
method is skipped, so the optional methods of an interface need no empty implementations.
"""

from collections.abc import Callable, Iterator
from typing import Any

from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


def create_broadcast(method_name: str) -> Callable[..., None]:
    """Return ``broadcast(parts, *arguments)``, which runs in Python and in compiled code."""

    def broadcast(parts: tuple[Any, ...], *arguments: Any) -> None:
        for part in parts:
            if hasattr(part, method_name):
                getattr(part, method_name)(*arguments)

    def resolve_calls(typing: Any, parts: Any, *arguments: Any) -> Iterator[tuple[int, Any, Any]]:
        for index, part in enumerate(parts):
            if hasattr(part.instance_class, method_name):
                method = typing.resolve_getattr(part, method_name)
                yield index, method, typing.resolve_function_type(method, arguments, {})

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = broadcast

        def generic(self, argument_types: Any, keywords: Any) -> Any:
            argument_types = [*map(types.unliteral, argument_types)]
            list(resolve_calls(self.context, *argument_types))  # reports a member's type errors
            return types.none(*argument_types)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for index, method, call in resolve_calls(context.typing_context, *signature.args):
            part = builder.extract_value(values[0], index)
            context.get_function(method, call)(builder, [part, *values[1:]])
        return context.get_dummy_value()

    infer_global(broadcast, types.Function(Typing))
    lower_builtin(broadcast, types.VarArg(types.Any))(lower)
    return broadcast
