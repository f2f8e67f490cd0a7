"""The name of a variant in its fatbin.

It is part of the fatbin, and so of the cache's key. The text that is hashed is spelled out, so that
a change to the model changes no binary.
"""

import hashlib
from collections.abc import Iterable

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import Lifting
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Dim, Group, Hints, Lifted, Param, Scalar
from tilebuild.bundle.storage.formulas import encode_lifting


def symbol_of(
    kernel: KernelId,
    params: tuple[Param, ...],
    hints: Hints,
    jit_padding: bool = False,
    lifting: Lifting | None = None,
) -> str:
    """Profilers show the symbol, so it starts with the kernel's name."""
    text = f"({str(kernel)!r}, {_tuple(map(_param, params))}, {hints!r})" + " exact" * jit_padding
    if lifting:  # its example has no part in the code
        text += repr(encode_lifting(lifting._replace(example=())))
    return f"{kernel.file_stem}_{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _param(param: Param) -> str:
    if isinstance(param, Scalar):
        return f"Scalar(dtype={param.dtype!r})" + _lifted(param.lifted)
    if isinstance(param, Constant):
        return f"Constant(kind={param.kind!r}, text={param.text!r})"
    if isinstance(param, Group):
        items = _tuple(map(_param, param.items))
        return f"Group(items={items}, cls={param.cls!r}, fields={param.fields!r})"
    return (
        f"Array(dtype={param.dtype!r}, is_list={param.is_list}, wide={param.wide}, "
        f"base={param.base}, distinct={param.distinct}, shape={_dims(param.shape)}, "
        f"strides={_dims(param.strides)}, alias_groups={param.alias_groups})"
    )


def _lifted(values: Lifted | None) -> str:
    if values is None:
        return ""
    bound = "" if values.at_most is None else f" {values.at_most}"
    return f" {values.low} {values.high} {values.divisor}{bound}"


def _dims(dims: Iterable[Dim]) -> str:
    return _tuple(f"Dim(value={dim.value}, divisor={dim.divisor})" for dim in dims)


def _tuple(texts: Iterable[str]) -> str:
    items = list(texts)
    return f"({', '.join(items)}{',' * (len(items) == 1)})"
