"""Public objects record their constructor's arguments, so a file can name them with no code."""

import importlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from untuned.core.parts import is_built_in


class UnknownPartError(LookupError):
    """A configuration names a class or function that was not passed to `load`."""


class Configurable:
    """Base of learners, domains and losses: records the constructor's arguments."""

    _call: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        instance = super().__new__(cls)
        instance._call = arguments, keywords
        return instance

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that were given to the constructor, by name."""
        return inspect.signature(type(self)).bind(*self._call[0], **self._call[1]).arguments

    def __repr__(self) -> str:
        value = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{type(self).__name__}({value})"

    def __init_subclass__(cls) -> None:
        # Otherwise help() and `arguments` would show the catch-all signature of __new__.
        signature = inspect.signature(cls.__init__)
        parameters = list(signature.parameters.values())[1:]
        cls.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]


def serialize_config(value: Any) -> Any:
    """Return plain JSON data from which `build_from_config` builds `value` as it was when new."""
    if isinstance(value, Configurable):
        arguments = {name: serialize_config(value) for name, value in value.arguments.items()}
        return serialize_config(type(value)) | {"arguments": arguments}
    if inspect.isclass(value) or inspect.isfunction(value):
        return {"name": value.__qualname__, "ours": is_built_in(value)}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range) and not hasattr(value, "_fields"):
        return [serialize_config(member) for member in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"{value!r} cannot be written to a model file; pickle the model instead.")


def _iterate_built_in_classes(base: type[Configurable] = Configurable) -> Iterable[type]:
    for subclass in base.__subclasses__():
        if is_built_in(subclass):
            yield subclass
        yield from _iterate_built_in_classes(subclass)


def list_public_classes() -> list[type]:
    """Return every learner, expert rule, domain and loss that the package defines."""
    for layer in ("domains", "losses", "experts", "learners"):
        inspect.getmembers(importlib.import_module(f"untuned.{layer}"))  # loads what is lazy
    return list(dict.fromkeys(_iterate_built_in_classes()))


def build_from_config(config: Any, parts: Iterable[Callable[..., Any]] = ()) -> Any:
    """Undo `serialize_config`. Only built-in public classes and `parts` are ever called."""
    if isinstance(config, list):
        return [build_from_config(member, parts) for member in config]
    if not isinstance(config, dict):
        return config
    name = config["name"]
    known = {
        factory.__qualname__: factory
        for factory in (list_public_classes() if config["ours"] else parts)
    }
    if name not in known:
        raise UnknownPartError(f"it was made with {name}; pass that in load(path, parts=[{name}])")
    if "arguments" not in config:
        return known[name]
    return known[name](
        **{key: build_from_config(value, parts) for key, value in config["arguments"].items()}
    )
