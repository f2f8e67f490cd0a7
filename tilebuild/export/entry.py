"""Makes the header, the source and the CMakeLists.txt of a bundle."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files
from string import Template
from typing import NamedTuple

from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Array, arch_number, leaves
from tilebuild.bundle.reader import Bundle
from tilebuild.errors import ConfigError
from tilebuild.export import names
from tilebuild.export.dispatcher import CFunction, Numbered
from tilebuild.export.factories import factories_of
from tilebuild.export.signatures import Enums, NotExportable, parameters_of

MARK = "Written by `tilebuild export`"
_PIECE = 1000
_OWN = "available", "preload", "last_error"


class Export(NamedTuple):
    files: dict[str, str]  # by name; empty if no kernel can be exported
    functions: dict[KernelId, str]
    left_out: dict[KernelId, str]  # with the reason


def export(bundle: Bundle, prefix: str) -> Export:
    if names.identifier(prefix) != prefix or re.match("tb([0-9_]|$)", prefix, re.IGNORECASE):
        raise ConfigError(
            f"the prefix {prefix!r} cannot start a C name. Use letters, digits and single "
            "underscores, with a letter first, as in `demo`. `tb` is taken."
        )
    functions, left_out = _function_names(sorted(bundle.kernels), prefix)
    taken = {f"{prefix}_{own}" for own in _OWN}.union(*map(_claimed, functions.values()))
    enums, kernels, variants = Enums(prefix, taken), list[CFunction](), list[Numbered]()
    shared: dict[str, str] = {}
    for name in [*functions]:
        entry = bundle.entry(name)
        found = [(a, v) for a in sorted(entry.shards) for v in bundle.variants(entry, a)]
        own = [Numbered(number, *pair) for number, pair in enumerate(found, len(variants))]
        try:
            parameters = parameters_of([*entry.parameters], [v for _, v in found], enums)
        except NotExportable as error:
            left_out[name] = str(error)
            del functions[name]
            continue
        kernels.append(CFunction(functions[name], entry, own, parameters, enums, shared))
        variants += own
    if not kernels:
        return Export({}, functions, left_out)

    factories = [*factories_of(dict(zip(functions, kernels, strict=True)), prefix, taken)]
    own_texts = (text for kernel in kernels for text in kernel.definitions())
    definitions = "\n\n".join([*own_texts, *(factory.definition for factory in factories)])
    # Any of these may be a macro in the program that includes the header.
    used = {p.name for k in kernels for p in k.parameters}
    used |= {p.name for factory in factories for p in factory.parameters}
    arrays = (x for v in variants for x in leaves(v.variant.params) if isinstance(x, Array))
    values = {
        "origin": f"{MARK} from the bundle of {names.identifier(bundle.package)}. Do not edit it.",
        "prefix": prefix,
        "host": bundle.host,
        "archs": ", ".join(sorted({built.arch for built in variants}, key=arch_number)),
        "variant_count": len(variants),
        "piece": _PIECE,
        "most_axes": max([1, *(len(array.shape) for array in arrays)]),
        "most_words": max(kernel.most_words for kernel in kernels),
        "needs_card": int(any(built.variant.card for built in variants)),
        "types": _text("export/types.h"),
        "support": "\n".join(
            map(
                _text,
                ("bundle/arithmetic.h", "export/unpack.c", "export/driver.c", "export/launch.c"),
            )
        ),
        "declarations": "\n\n".join(
            [
                *_enums(enums),
                *("\n".join(k.declarations()) for k in kernels),
                *(x.declaration for x in factories),
            ]
        ),
        "hide_macros": "\n".join(f'#pragma push_macro("{x}")\n#undef {x}' for x in sorted(used)),
        "show_macros": "\n".join(f'#pragma pop_macro("{x}")' for x in sorted(used)),
        "definitions": definitions,
        "fatbins": "\n".join(_fatbins(bundle, variants)),
    }
    templates = {f"{prefix}.h": "header", f"{prefix}.c": "source", "CMakeLists.txt": "cmake"}
    texts = {n: Template(_text(f"export/{t}.in")).substitute(values) for n, t in templates.items()}
    return Export(texts, functions, left_out)


def _function_names(
    kernels: Sequence[KernelId], prefix: str
) -> tuple[dict[KernelId, str], dict[KernelId, str]]:
    """Of two kernels that clash neither gets the name, since a caller might mean the other."""
    own, claims = {f"{prefix}_{name}" for name in _OWN}, dict[str, list[KernelId]]()
    alike = Counter(names.identifier(kernel.local_name) for kernel in kernels)

    def spelt(name: str) -> str:
        """A minus is spelt only where names would clash, so that released names stay the same."""
        return name.replace("-", " minus ") if alike[names.identifier(name)] > 1 else name

    functions = {k: names.unreserved(f"{prefix}_{spelt(k.local_name)}", {*own}) for k in kernels}
    for kernel, function in functions.items():
        for name in _claimed(function):
            claims.setdefault(name, []).append(kernel)
    clashes = {
        kernel: f"its C name, {name}, clashes with that of "
        f"{', '.join(other for other in claimants if other != kernel)}; rename one of them"
        for name, claimants in reversed(claims.items())
        for kernel in claimants
        if len(claimants) > 1
    }
    return {k: name for k, name in functions.items() if k not in clashes}, clashes


def _claimed(function: str) -> tuple[str, ...]:
    return function, *(f"{function}_{a}config{b}" for a in ("", "sized_") for b in ("", "s"))


def _text(path: str) -> str:
    return files("tilebuild").joinpath(path).read_text("utf-8")


def _enums(enums: Enums) -> Iterator[str]:
    for cls, name in enums.types.items():
        first, *rest = sorted(enums.members[cls].values())
        members = ", ".join([f"{first} = 1", *rest])
        yield f"{names.comment(cls)}\ntypedef enum {{ {members} }} {name};"


def _fatbins(bundle: Bundle, variants: Sequence[Numbered]) -> Iterator[str]:
    """As pieces of text, since C99 promises no long string, and numbers compile slowly."""
    refs, places = {v.variant.fatbin.name: v.variant.fatbin for v in variants}, {}
    for number, ref in enumerate(refs.values()):
        places[ref.name] = f"tb_fatbin_{number}, {len(data := bundle.read(ref))}"
        yield f"static const char *const tb_fatbin_{number}[] = {{"
        yield from (f"{names.string(data[i : i + _PIECE])}," for i in range(0, len(data), _PIECE))
        yield "};"
    yield "\nstatic const tb_variant tb_variants[] = {"
    for _, arch, variant in variants:
        symbol, (start, stop) = names.string(variant.symbol), variant.fatbin.span or (0, 0)
        where = f"{places[variant.fatbin.name]}, {start}, {stop}"
        yield f"    {{{arch_number(arch)}, {symbol}, {where}}},"
    yield "};"
