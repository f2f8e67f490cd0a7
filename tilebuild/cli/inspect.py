"""Show the kernels, variants, archs and sizes in a bundle.

Registers are a thread's, shared memory is a block's, and spills are the bytes of a thread's stack.

Example:
  tilebuild inspect -v my_pkg
"""

import argparse
from typing import Any

from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import KernelEntry, Variant
from tilebuild.bundle.reader import Bundle
from tilebuild.cli import options
from tilebuild.cli.target import add_target, open_target
from tilebuild.errors import counted
from tilebuild.files import size_text
from tilebuild.spec.writer import change_text, variant_text

_RESOURCES = ("registers", "shared", "spills")
_Built = tuple[KernelEntry, str, Variant]  # with its arch


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("-v", "--variants", action="store_true", help="list every variant")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    bundle = open_target(args.target).bundle
    kernels = {name: _by_arch(bundle, _own(bundle, name)) for name in bundle.kernels}
    # The kernels of a factory share a line, and may share variants.
    by_definition: dict[KernelId, list[_Built]] = {name.definition: [] for name in bundle.kernels}
    for arch in bundle.archs:
        for name, variant in bundle.distinct_variants(arch):
            by_definition[name.definition].append((bundle.entry(name), arch, variant))
    lines = {name: _by_arch(bundle, found) for name, found in by_definition.items()}
    groups = [(name, arch, x) for name, archs in lines.items() for arch, x in archs.items()]
    count, size = sum(len(x["variants"]) for *_, x in groups), sum(x["bytes"] for *_, x in groups)
    if args.json:
        keys = ("package", "format", "host", "archs", "toolchain")
        head = {key: getattr(bundle.manifest, key) for key in keys}
        options.print_json({**head, "variants": count, "bytes": size, "kernels": kernels})
        return 0

    contents = f"{counted(count, 'variant')} of {counted(len(kernels), 'kernel')}"
    print(f"{bundle.package}: {contents}, {size_text(size)}")
    where = f"for {', '.join(bundle.archs) or 'no arch'} on {bundle.host} hosts"
    print(f"{where}; bundle format {bundle.manifest.format}")
    print(*(f"{why}\n" for why in bundle.missing.values()), sep="", end="")
    print("built with " + ", ".join(map(" ".join, bundle.manifest.toolchain.items())), end="\n\n")
    rows: list[tuple[Any, ...]] = []
    if args.variants:
        columns = ("kind", "layout", *_RESOURCES, "variant")
        rows.append(("kernel", "arch", *columns))
        rows += [(n, arch, *map(v.get, columns)) for n, arch, x in groups for v in x["variants"]]
    else:
        rows.append(("kernel", "arch", "variants", "size", *_RESOURCES))
        for name, arch, x in groups:
            ranges = (_range([variant[key] for variant in x["variants"]]) for key in _RESOURCES)
            rows.append((name, arch, len(x["variants"]), size_text(x["bytes"]), *ranges))
    options.print_table(rows)
    changes = ((n, a, v["change"]) for n, a, x in groups for v in x["variants"] if "change" in v)
    print(*options.change_lines(changes, args.variants), sep="", end="")
    return 0


def _own(bundle: Bundle, name: KernelId) -> list[_Built]:
    entry = bundle.entry(name)
    return [(entry, arch, v) for arch in entry.shards for v in bundle.variants(entry, arch)]


def _by_arch(bundle: Bundle, built: list[_Built]) -> dict[str, dict[str, Any]]:
    found = {}
    for arch in dict.fromkeys(arch for _, arch, _ in built):
        own = [(entry, variant) for entry, other, variant in built if other == arch]
        own.sort(key=lambda pair: (pair[1].order, pair[1].priority))
        size = sum(len(bundle.read(ref)) for ref in {v.fatbin._replace(span=()) for _, v in own})
        found[arch] = {"bytes": size, "variants": [_described(*pair) for pair in own]}
    return found


def _described(entry: KernelEntry, variant: Variant) -> dict[str, Any]:
    return {
        "variant": variant_text([*entry.parameters, *entry.closure], variant),
        "kind": variant.kind,
        "layout": variant.layout,
        "symbol": variant.symbol,
        "fatbin": variant.fatbin.name,
        "registers": variant.resources.registers,
        "shared": variant.resources.shared,
        "spills": variant.resources.stack,
    } | ({"change": change_text(variant.change)} if variant.change else {})


def _range(values: list[int]) -> str:
    return f"{min(values)}-{max(values)}" if len(set(values)) > 1 else str(values[0])
