"""The tile.toml lines that would build a variant for a call that missed."""

from collections.abc import Iterable, Sequence
from typing import Any

from tilebuild.bundle import spelling
from tilebuild.bundle.hints import DEFAULT_OPT_LEVEL, HintValue, hints_for
from tilebuild.bundle.layouts import LADDER, on_rung, rungs_for
from tilebuild.bundle.model import Scalar, arch_number
from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.spelling import toml_key, toml_value
from tilebuild.runtime import match
from tilebuild.runtime.describe import spec_of
from tilebuild.runtime.dispatch import Dispatcher
from tilebuild.runtime.facts import Call, ValueFacts


def for_built_kernel(dispatcher: Dispatcher, call: Call, arch: str) -> list[str]:
    bundle, entry = dispatcher.sources[0]
    row = _row(dispatcher, call, arch, entry.hint_names, entry.layouts, _runtime(dispatcher, call))
    return _text(dispatcher, arch, [bundle], entry.table_key, row)


def for_new_kernel(
    dispatcher: Dispatcher, call: Call, arch: str, bundles: Sequence[Bundle], hints: Sequence[str]
) -> list[str]:
    """`hints` names those that may differ from the decorator's."""
    name = dispatcher.name.partition("(")[0]
    siblings = (b.entry(k) for b in bundles for k in b.kernels if k.partition("(")[0] == name)
    key = next((entry.table_key for entry in siblings), name)
    # Which rungs the file builds is not known here, but what suits `packed` suits them all.
    return _text(
        dispatcher, arch, bundles, key, _row(dispatcher, call, arch, hints, ["packed"], {})
    )


def _row(
    dispatcher: Dispatcher,
    call: Call,
    arch: str,
    overridden: Iterable[str],
    built: Iterable[str],
    runtime: dict[str, str],
) -> dict[str, Any]:
    specs = [spec_of(*pair) for pair in zip(call.args, dispatcher.parameters.values(), strict=True)]
    hints: dict[str, HintValue] = dict(hints_for(arch, dispatcher.hints))
    for name in set(overridden) & set(dispatcher.hints):
        hints.setdefault(name, DEFAULT_OPT_LEVEL if name == "opt_level" else None)
    params = (pair for pair in zip(dispatcher.names, specs, strict=True) if pair[0] not in runtime)
    row = spelling.sections(params, dict(sorted(hints.items())))

    def serves(rung: str) -> bool:
        found = match.objections(dispatcher.names, on_rung(specs, rung), call.args)
        return not any(objection.is_about_layout() for objection in found)

    serving = list(filter(serves, rungs_for(specs, LADDER)))
    if not set(serving) & set(built):
        row["layouts"] = [rung for rung in LADDER if rung in (*built, *serving[:1])]
    return {**row, "runtime": runtime} if runtime else row


def _runtime(dispatcher: Dispatcher, call: Call) -> dict[str, str]:
    """The ct.Constant parameters that were built as run-time scalars, typed for this call."""
    bundle, entry = dispatcher.sources[0]
    variant = next(bundle.variants(entry, next(iter(entry.shards))))
    return {
        name: facts.scalars[0]
        for name, param, facts in zip(dispatcher.names, variant.params, call.args, strict=True)
        if isinstance(param, Scalar) and entry.parameters[name].constant
        if isinstance(facts, ValueFacts) and facts.scalars
    }


def _text(
    dispatcher: Dispatcher, arch: str, bundles: Sequence[Bundle], key: str, row: dict[str, Any]
) -> list[str]:
    lead = "To build it, add these lines to the end of tile.toml:"
    if bundles and not any(arch in bundle.archs for bundle in bundles):
        archs = toml_value(sorted({*bundles[0].archs, arch}, key=arch_number))
        lead = f"To build it, add {arch} to tile.toml, as in `archs = {archs}`, and to its end:"
    _, is_factory, arguments = dispatcher.name.partition("(")
    factory = [f"factory = {{ {arguments[:-1]} }}"] if is_factory else []
    return [lead, "", f"[[kernel.{toml_key(key)}.config]]", *factory, *spelling.lines(row)]
