"""One C function for all the kernels of a factory. It takes the factory's arguments first."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tilebuild.bundle.identity import KernelId
from tilebuild.export import names
from tilebuild.export.conditions import dtype_name
from tilebuild.export.dispatcher import CFunction
from tilebuild.export.signatures import Parameter


class Factory(NamedTuple):
    declaration: str
    definition: str
    parameters: list[Parameter]


def factories_of(
    kernels: Mapping[KernelId, CFunction], prefix: str, taken: set[str]
) -> Iterator[Factory]:
    """A factory has none if C cannot pass its arguments, or if its kernels' parameters differ."""
    members: dict[KernelId, list[KernelId]] = {}
    for name in (name for name in kernels if name.arguments):
        members.setdefault(name.definition, []).append(name)
    for factory, own in members.items():
        arguments = [_arguments_of(name) for name in own]
        forms = {tuple((key, value and value[0]) for key, value in x.items()) for x in arguments}
        signatures = {tuple(p.declaration for p in kernels[name].parameters) for name in own}
        if len(forms) == len(signatures) == 1 and all(arguments[0].values()):
            function = names.unreserved(f"{prefix}_{factory.local_name}", taken)
            yield _factory(factory, function, [kernels[name] for name in own], arguments)


def _factory(
    factory: KernelId, function: str, kernels: Sequence[CFunction], arguments: Sequence[Any]
) -> Factory:
    rest = kernels[0].parameters
    taken = {"stream", "grid", *(parameter.name.rstrip("_") for parameter in rest)}
    own = [Parameter(k, names.unreserved(k, taken), x[0], ()) for k, x in arguments[0].items()]

    def prototype(parameters: Sequence[Parameter]) -> str:
        listed = ", ".join(["void *stream", "tb_grid grid", *(p.declaration for p in parameters)])
        return f"tb_status {function}({listed})"

    def test(parameter: Parameter, value: str) -> str:
        is_text, field = parameter.type == "const char *", parameter.field
        if parameter.type == "double":  # 0.0 and -0.0 make two kernels
            return f"tb_word({field}) == tb_word({value})"
        return f"{field} && !strcmp({field}, {value})" if is_text else f"{field} == {value}"

    passed = ", ".join(["stream", "grid", *(parameter.field for parameter in rest)])
    lines = [f"{prototype([p._replace(name=p.field) for p in own + rest])} {{"]
    for kernel, given in zip(kernels, arguments, strict=True):
        tests = " && ".join(test(parameter, given[parameter.label][1]) for parameter in own)
        lines.append(f"    if ({tests}) return {kernel.name}({passed});")
    why = names.string(f"{factory.name} was not recorded with this {' and '.join(arguments[0])}")
    lines += [f'    return tb_fail(TB_NO_VARIANT, "%s", {why});', "}"]
    return Factory(f"{names.comment(factory)}\n{prototype(own + rest)};", "\n".join(lines), own)


def _arguments_of(name: KernelId) -> dict[str, tuple[str, str] | None]:
    """The C type and the literal of each."""
    given = tomllib.loads(f"x = {{ {name.arguments} }}")["x"]
    return {key: _literal(value) for key, value in given.items()}


def _literal(value: object) -> tuple[str, str] | None:
    match value:
        case bool():
            return "bool", str(value).lower()
        case int() if abs(value) < 2**63:
            return "int64_t", f"INT64_C({value})"
        case float() if value - value == 0:
            return "double", repr(value)
        case str() if "\0" not in value:
            return "const char *", names.string(value)
        case {"dtype": str(dtype)}:
            return "tb_dtype", dtype_name(dtype)
    return None
