"""Calls that are written in Python, and run without their Python frame.

The definition is what help(), type checkers and torch.compile read. All that it does is to hand its
arguments to the extension, so an ordinary call goes straight there, which saves a quarter of its
time on a small array. Arguments that do not fit go to the definition, and get Python's own error.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from . import _core

Definition = TypeVar("Definition", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)


def route(definition: Callable[..., Any], target: object, first: str | None = None) -> object:
    """How to call `target` for `definition`. A method's target takes the attribute `first`."""
    parameters = list(inspect.signature(definition).parameters.values())[first is not None :]
    if parameters[-1].kind is inspect.Parameter.VAR_KEYWORD:
        parameters = []  # The target parses its own.
    return _core.make_route(
        target,
        [sys.intern(each.name) for each in parameters],
        {each.name: each.default for each in parameters if each.default is not each.empty},
        sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters),
        first and sys.intern(first),
    )


def direct_class(cls: Class) -> Class:
    """For a subclass of _core.Direct, each of whose objects calls _core.take_route."""
    made = _core.with_vectorcall(cls)
    made.__doc__ = cls.__doc__
    return cast(Class, made)


@direct_class
class Function(_core.Direct):
    __wrapped__: Callable[..., Any]
    __qualname__: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    # With this, help() and inspect take it for a function. As a built-in one, it binds to nothing.
    def __get__(self, instance: object, owner: object = None) -> "Function":
        return self

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<function restride.{self.__qualname__}>"


def direct(definition: Definition) -> Definition:
    """For a function that stands for the extension's of the same name."""
    function = Function()
    functools.update_wrapper(function, definition)
    _core.take_route(function, route(definition, getattr(_core, definition.__name__)))
    return cast(Definition, function)


def engine(tensors: tuple[object, ...], others: tuple[object, ...], values: object = None) -> Any:
    """What a definition calls: the extension, or what torch.compile can put into its graph.

    `values` may hold both tensors and constants."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.compiler.is_dynamo_compiling():
        return _core
    from ._torch import compiled

    return compiled if compiled.can_take(tensors, others, values) else compiled.eager


def listed(tensors: Any) -> Any:
    """A list for any other iterable of tensors, since a graph cannot take that."""
    return tensors if hasattr(tensors, "shape") or not isinstance(tensors, Iterable) else [*tensors]
