"""The tile.toml lines that would build a variant for a call that missed."""

from collections.abc import Iterable, Sequence

from tilebuild.bundle.checks import checks_of_params, failures
from tilebuild.bundle.facts import Call, ValueFacts
from tilebuild.bundle.hints import DEFAULT_OPT_LEVEL, HintValue, hints_for
from tilebuild.bundle.model import Kind, Scalar, arch_number
from tilebuild.bundle.reader import Bundle
from tilebuild.runtime.choice import Chooser
from tilebuild.spec.model import Row, as_recorded, single, without_marks
from tilebuild.spec.observed import ObservedCall, observe
from tilebuild.spec.rungs import LADDER, SEEN, on_rung, rungs_for
from tilebuild.spec.toml import toml_value
from tilebuild.spec.writer import header, row_lines


def observed(kernel: Chooser, call: Call, arch: str) -> ObservedCall:
    """A hint that the decorator may set, and this call lacks, is named with its default."""
    hints: dict[str, HintValue] = dict(hints_for(arch, kernel.hints))
    for name in kernel.settable_hints() & kernel.hints.keys():
        hints.setdefault(name, DEFAULT_OPT_LEVEL if name == "opt_level" else None)
    return observe(call, kernel.parameters, hints)


def for_built_kernel(kernel: Chooser, call: Call, arch: str) -> list[str]:
    bundle, entry = kernel.shipped[0]
    row = _row(kernel, call, arch, entry.layouts, _runtime(kernel, call))
    variants = (v for arch in entry.shards for v in bundle.variants(entry, arch))
    if not row.runtime and any(v.layout == SEEN and v.kind is not Kind.EXACT for v in variants):
        row = recorded_row(kernel, call, arch)
    return _text(kernel, arch, [bundle], entry.table_key, row)


def for_new_kernel(kernel: Chooser, call: Call, arch: str, bundles: Sequence[Bundle]) -> list[str]:
    name = kernel.name.definition
    siblings = (b.entry(k) for b in bundles for k in b.kernels if k.definition == name)
    key = next((entry.table_key for entry in siblings), name)
    # The file's rungs are not known here. A call that suits `packed` suits any of them.
    return _text(kernel, arch, bundles, key, _row(kernel, call, arch, ["packed"], {}))


def recorded_row(kernel: Chooser, call: Call, arch: str) -> Row:
    """With marks, the row joins the recorded calls, and shares their general variants."""
    seen = observed(kernel, call, arch)
    specs = as_recorded(dict(seen.params)[name] for name in kernel.names)
    return Row(params=single(zip(kernel.names, specs, strict=True)), hints=single(seen.hints))


def _row(
    kernel: Chooser,
    call: Call,
    arch: str,
    built: Iterable[str],
    runtime: dict[str, str],
) -> Row:
    seen = observed(kernel, call, arch)
    specs = [without_marks(dict(seen.params)[name]) for name in kernel.names]
    params = (pair for pair in zip(kernel.names, specs, strict=True) if pair[0] not in runtime)
    row = Row(params=single(params), hints=single(seen.hints))

    def serves(rung: str) -> bool:
        failed = failures(checks_of_params(on_rung(specs, rung)), call)
        return not any(check.is_about_layout() for check in failed)

    serving = list(filter(serves, rungs_for(specs, LADDER)))
    if not set(serving) & set(built):
        row = row._replace(layouts=tuple(r for r in LADDER if r in (*built, *serving[:1])))
    return row._replace(runtime=single(runtime.items()))


def _runtime(kernel: Chooser, call: Call) -> dict[str, str]:
    """The ct.Constant parameters that were built as run-time scalars, typed for this call."""
    bundle, entry = kernel.shipped[0]
    variant = next(bundle.variants(entry, next(iter(entry.shards))))
    return {
        name: facts.scalars[0]
        for name, param, facts in zip(kernel.names, variant.params, call.args, strict=True)
        if isinstance(param, Scalar) and not param.lifted and entry.parameters[name].constant
        if isinstance(facts, ValueFacts) and facts.scalars
    }


def _text(
    kernel: Chooser, arch: str, bundles: Sequence[Bundle], key: str | None, row: Row
) -> list[str]:
    lead = "add these lines to the end of tile.toml:"
    if bundles and not any(arch in bundle.archs for bundle in bundles):
        archs = toml_value(sorted({*bundles[0].archs, arch}, key=arch_number))
        lead = f"add {arch} to tile.toml, as in `archs = {archs}`, and to its end:"
    # A pack builds the archs that were recorded, and a row with no `archs` would build them all.
    if bundles and not any(f"{kernel.name.module}.".startswith(f"{b.package}.") for b in bundles):
        built = {arch, *(other for bundle in bundles for other in bundle.archs)}
        row = row._replace(archs=tuple(sorted(built, key=arch_number)))
        lead = f"record this call, or {lead}"
    head = [header(key, "config") if key else header(kernel.name.definition, "extra")]
    if kernel.name.arguments is not None:
        head.append(f"factory = {{ {kernel.name.arguments} }}")
    return [f"To build it, {lead}", "", *head, *row_lines(row)]
