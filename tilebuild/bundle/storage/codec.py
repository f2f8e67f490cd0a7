"""The JSON of the bundle formats, which docs/bundle-format.md specifies.

Every key is spelled out here, so that renaming or reordering a field of the model changes no file.
"""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.exclusion import Exclusion
from tilebuild.bundle.expressions import Lifting
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import (
    Annotation,
    Array,
    Change,
    Dim,
    FileRef,
    Group,
    KernelEntry,
    Kind,
    Lifted,
    Manifest,
    ManifestKernel,
    Param,
    Refusal,
    Resources,
    Scalar,
    TimedSearch,
    Timing,
    Variant,
)
from tilebuild.bundle.storage.formulas import decode_lifting, encode_lifting

# By format, the oldest tilebuild that reads it.
FIRST_READERS = {1: "0.1", 2: "0.2", 3: "0.3", 4: "0.4"}
FORMAT = max(FIRST_READERS)
DIRECTORY = "_tilebuild"
MANIFEST, COMPRESSED_JSON = "manifest.json", ".jsonz"
_TOOLS = "cuda-tile", "bytecode"  # the runtime reads these
_KINDS = frozenset(kind.value for kind in Kind)

# Set in the processes of a build or a recording, where an earlier bundle must play no part.
OFF_VARIABLE = "_TILEBUILD_BUNDLES_OFF"


def format_for(variants: Sequence[Variant], is_new: bool) -> int:
    """The oldest that will do. Older releases ignore the keys that they do not know, so they would
    launch a variant without testing its conditions, on a card or a grid that it is not for, or with
    another stride than the kernel reads. `is_new` says that it needs what only format 4 has."""
    if is_new or any(variant.grids for variant in variants):
        return 4
    return 3 if any(variant.lifting or variant.card for variant in variants) else 1


def arch_of(file: str) -> str:
    """Empty for a file that all archs share."""
    return next((word for word in file.split(".")[1:] if word.startswith("sm_")), "")


def shard_of(selectors: Sequence[Any], count: int) -> int:
    """Which of `count` shards holds the variants with these constants."""
    text = "\n".join(f"{constant.kind} {constant.text}" for constant in selectors)
    return zlib.crc32(text.encode(errors="replace")) % count


def encode_manifest(manifest: Manifest) -> bytes:
    data = {
        "format": manifest.format,
        "needs": manifest.needs,
        "package": manifest.package,
        "host": manifest.host,
        "archs": manifest.archs,
        "toolchain": manifest.toolchain,
        "kernels": _encode_listings(manifest.kernels),
    }
    data |= _given(sources=manifest.sources, activates=manifest.activates)
    data |= _given(libraries=manifest.libraries, helpers=manifest.helpers)
    data |= _given(factories=_encode_listings(manifest.factories), generalizes=manifest.generalizes)
    data |= _given(excluded=[[x.kernel, x.archs] for x in manifest.excluded])
    data |= _given(parts=manifest.parts, release=manifest.release, split_from=manifest.split_from)
    return json.dumps(data, indent=1).encode() + b"\n"


def decode_manifest(data: Any) -> Manifest:
    return Manifest(
        format=data["format"],
        needs=_text(data["needs"]),
        package=_text(data["package"]),
        host=_text(data["host"]),
        archs=tuple(map(_text, data["archs"])),
        toolchain={key: _text(data["toolchain"][key]) for key in (*data["toolchain"], *_TOOLS)},
        activates=data.get("activates", False),
        libraries={name: _text(version) for name, version in data.get("libraries", {}).items()},
        helpers=tuple(map(_text, data.get("helpers", ()))),
        sources=dict(data.get("sources", {})),
        kernels=_decode_listings(data["kernels"]),
        generalizes=data.get("generalizes", False),
        parts={arch: _text(name) for arch, name in data.get("parts", {}).items()},
        release=_text(data.get("release", "")),
        split_from=_text(data.get("split_from", "")),
        factories=_decode_listings(data.get("factories", {})),
        excluded=tuple(
            Exclusion(_text(kernel), archs and tuple(map(_text, archs)))
            for kernel, archs in data.get("excluded", ())
        ),
    )


def _encode_listings(kernels: Mapping[KernelId, ManifestKernel]) -> dict[str, Any]:
    return {
        name: {"fingerprint": kernel.fingerprint, "file": _encode_ref(kernel.file)}
        | _given(function=kernel.function, plain=kernel.plain, maker=kernel.maker)
        | _given(enums=sorted(kernel.enums))
        for name, kernel in kernels.items()
    }


def _decode_listings(data: Any) -> dict[KernelId, ManifestKernel]:
    return {
        KernelId(name): ManifestKernel(
            file=_decode_ref(kernel["file"]),
            fingerprint=kernel["fingerprint"] and _text(kernel["fingerprint"]),
            function=kernel.get("function") and KernelId(kernel["function"]),
            plain=kernel.get("plain", False),
            maker=kernel.get("maker"),
            enums=frozenset(map(_text, kernel.get("enums", ()))),
        )
        for name, kernel in data.items()
    }


def encode_entry(entry: KernelEntry) -> bytes:
    data = {
        "name": entry.name,
        "parameters": [[name, _encode_annotation(n)] for name, n in entry.parameters.items()],
        "watched": entry.watched,
        "selectors": entry.selectors,
        "shards": {arch: [*map(_encode_ref, refs)] for arch, refs in entry.shards.items()},
        "classes": entry.classes,
        "layouts": entry.layouts,
        "hint_names": entry.hint_names,
        # Release 0.1 needs a string here, and takes a space after the colon for a new table.
        "table_key": entry.table_key or f"{entry.name.module}: {entry.name.name}",
    }
    searches = [*map(encode_search, entry.searches)]
    return _compact(
        data
        | _given(
            any_hints=entry.any_hints,
            searches=searches,
            closure=entry.closure,
            reads_strides=entry.reads_strides,
            refusals=[*map(_encode_refusal, entry.refusals)],
        )
    )


def decode_entry(data: Any) -> KernelEntry:
    parameters = {name: _decode_annotation(note) for name, note in data["parameters"]}
    if len(data["watched"]) != len(parameters):
        raise ValueError("'watched' does not match the parameters")
    positions = range(len(parameters))
    return KernelEntry(
        name=KernelId(data["name"]),
        parameters=parameters,
        watched=tuple(map(tuple, data["watched"])),
        selectors=tuple(positions[index] for index in data["selectors"]),
        shards={arch: tuple(map(_decode_ref, refs)) for arch, refs in data["shards"].items()},
        classes=dict(data["classes"]),
        layouts=tuple(data["layouts"]),
        hint_names=tuple(data["hint_names"]),
        table_key=None if " " in data["table_key"] else data["table_key"],
        any_hints=data.get("any_hints", False),
        searches=tuple(map(decode_search, data.get("searches", ()))),
        reads_strides=data.get("reads_strides", False),
        closure=tuple(map(_text, data.get("closure", ()))),
        refusals=tuple(map(_decode_refusal, data.get("refusals", ()))),
    )


def encode_shard(variants: Sequence[Variant]) -> bytes:
    # Variants share most of their parameters, so each is written, and later decoded, once.
    pool: dict[Param, int] = {}
    liftings: dict[Lifting, int] = {}
    rows = [
        {
            "params": [pool.setdefault(param, len(pool)) for param in variant.params],
            "hints": dict(variant.hints),
            "layout": variant.layout,
            "rank": variant.priority,
            "order": variant.order,
            "symbol": variant.symbol,
            "fatbin": _encode_ref(variant.fatbin),
            "resources": _encode_resources(variant.resources),
        }
        | _given(bytecode=variant.bytecode, side=variant.side_arrays, exact=variant.jit_padding)
        | _given(
            lifting=variant.lifting and liftings.setdefault(variant.lifting, len(liftings) + 1)
        )
        | _given(sizes=variant.sizes)
        | _given(card=dict(variant.card), change=variant.change and _encode_change(variant.change))
        | _given(kind=variant.kind != _usual_kind(variant.params, variant.layout) and variant.kind)
        for variant in variants
    ]
    data = {"params": [_encode_param(param) for param in pool], "variants": rows}
    return _compact(data | _given(liftings=[*map(encode_lifting, liftings)]))


def decode_shard(data: Any) -> list[Variant]:
    pool = [_decode_param(param) for param in data["params"]]
    liftings = [None, *map(decode_lifting, data.get("liftings", ()))]
    return [
        _decode_variant(
            row, tuple([pool[i] for i in row["params"]]), liftings[row.get("lifting", 0)]
        )
        for row in data["variants"]
    ]


def _decode_variant(row: Any, params: tuple[Param, ...], lifting: Lifting | None) -> Variant:
    return Variant(
        kind=Kind(row["kind"]) if row.get("kind") in _KINDS else _usual_kind(params, row["layout"]),
        params=params,
        hints=tuple(sorted(row["hints"].items())),
        layout=row["layout"],
        priority=int(row["rank"]),
        order=int(row["order"]),
        symbol=row["symbol"],
        fatbin=_decode_ref(row["fatbin"]),
        resources=_decode_resources(row["resources"]),
        bytecode=row.get("bytecode"),
        side_arrays=tuple(row.get("side", ())),
        jit_padding=row.get("exact", False),
        lifting=lifting,
        card=tuple(row.get("card", {}).items()),
        change=_decode_change(row["change"]) if "change" in row else None,
        sizes=tuple([(i, least, most) for i, least, most in row.get("sizes", ())]),
    )


def _encode_change(change: Change) -> dict[str, Any]:
    return {"hints": dict(change.hints), "why": change.why} | _given(grids=change.grids)


def _decode_change(data: Any) -> Change:
    hints = tuple(sorted(data["hints"].items()))
    return Change(hints, _text(data["why"]), tuple(data.get("grids", ())))


def _usual_kind(params: Sequence[Param], layout: str) -> Kind:
    """The kind of a variant that names none, as those of releases 0.1 and 0.2 do not."""
    lifted = [param.lifted for param in params if isinstance(param, Scalar) and param.lifted]
    if not lifted:
        return Kind.EXACT if layout == "seen" else Kind.LISTED
    if any(values.at_most is not None for values in lifted):
        return Kind.SINGLE_PASS
    return Kind.ANY_LAYOUT if layout == "strided" else Kind.GENERAL


def _encode_resources(used: Resources) -> dict[str, int]:
    return {"registers": used.registers, "shared": used.shared, "stack": used.stack}


def _decode_resources(data: Any) -> Resources:
    return Resources(registers=data["registers"], shared=data["shared"], stack=data["stack"])


def _encode_refusal(refusal: Refusal) -> dict[str, Any]:
    return {
        "arch": refusal.arch,
        "params": [*map(_encode_param, refusal.params)],
        "hints": dict(refusal.hints),
        "message": refusal.message,
    } | _given(
        lifting=refusal.lifting and encode_lifting(refusal.lifting), timed_out=refusal.timed_out
    )


def _decode_refusal(data: Any) -> Refusal:
    return Refusal(
        arch=data["arch"],
        params=tuple(map(_decode_param, data["params"])),
        lifting=decode_lifting(data["lifting"]) if "lifting" in data else None,
        hints=tuple(sorted(data["hints"].items())),
        message=_text(data["message"]),
        timed_out=data.get("timed_out", False),
    )


def encode_search(search: TimedSearch) -> dict[str, Any]:
    return {
        "arch": search.arch,
        "kind": search.kind,
        "sizes": dict(search.sizes),
        "timings": {c: [t.mean_us, t.error_margin_us, t.num_samples] for c, t in search.timings},
    } | _given(varying=dict(search.varying))


def decode_search(data: Any) -> TimedSearch:
    return TimedSearch(
        arch=data["arch"],
        kind=data["kind"],
        sizes=tuple((name, tuple(sizes)) for name, sizes in data["sizes"].items()),
        timings=tuple(
            (config, Timing(mean_us=mean, error_margin_us=margin, num_samples=count))
            for config, (mean, margin, count) in data["timings"].items()
        ),
        varying=tuple((name, tuple(xs)) for name, xs in data.get("varying", {}).items()),
    )


def _given(**values: Any) -> dict[str, Any]:
    """Keys that are left out while they are empty or false."""
    return {key: value for key, value in values.items() if value}


def _compact(data: Any) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode()


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not a string")
    return value


def _encode_ref(ref: FileRef) -> list[str | int]:
    return [ref.name, ref.sha256, *ref.span]


def _decode_ref(data: Any) -> FileRef:
    name, sha256, *span = data
    return FileRef(name=_text(name), sha256=_text(sha256), span=tuple(map(int, span)))


def _encode_annotation(note: Annotation) -> dict[str, Any]:
    return _given(
        constant=note.constant,
        wide=note.wide,
        static_shape=note.static_shape,
        static_strides=note.static_strides,
        items=[_encode_annotation(item) for item in note.items],
    )


def _decode_annotation(data: Any) -> Annotation:
    return Annotation(
        constant=data.get("constant", False),
        wide=data.get("wide", False),
        static_shape=tuple(data.get("static_shape", ())),
        static_strides=tuple(data.get("static_strides", ())),
        items=tuple(map(_decode_annotation, data.get("items", ()))),
    )


def _encode_dim(dim: Dim) -> dict[str, int]:
    return {"multiple_of": dim.divisor} if dim.value is None else {"equals": dim.value}


def _decode_dim(data: Any) -> Dim:
    return Dim(int(data["equals"])) if "equals" in data else Dim(None, int(data["multiple_of"]))


def _encode_lifted(values: Lifted) -> dict[str, Any]:
    data = {"low": values.low, "high": values.high, "multiple_of": values.divisor}
    return data if values.at_most is None else data | {"at_most": values.at_most}


def _decode_lifted(data: Any) -> Lifted:
    return Lifted(data["low"], data["high"], data["multiple_of"], data.get("at_most"))


def _encode_param(param: Param) -> dict[str, Any]:
    if isinstance(param, Scalar):
        lifted = param.lifted and _encode_lifted(param.lifted)
        return {"scalar": param.dtype} | _given(lifted=lifted)
    if isinstance(param, Constant):
        return {"constant": param.kind, "value": param.text}
    if isinstance(param, Group):
        items = [_encode_param(item) for item in param.items]
        return {"items": items, "class": param.cls, "fields": param.fields}
    return {
        "list" if param.is_list else "array": param.dtype,
        "index": "int64" if param.wide else "int32",
        "base": param.base,
        "distinct": param.distinct,
        "shape": [_encode_dim(dim) for dim in param.shape],
        "strides": [_encode_dim(dim) for dim in param.strides],
        "alias_groups": param.alias_groups,
    }


def _decode_param(data: Any) -> Param:
    if "scalar" in data:
        return Scalar(data["scalar"], _decode_lifted(data["lifted"]) if "lifted" in data else None)
    if "constant" in data:
        return Constant(data["constant"], data["value"])
    if "items" in data:
        return Group(tuple(map(_decode_param, data["items"])), data["class"], tuple(data["fields"]))
    return Array(
        dtype=data["list" if "list" in data else "array"],
        is_list="list" in data,
        wide=data["index"] == "int64",
        base=data["base"],
        distinct=data["distinct"],
        shape=tuple(map(_decode_dim, data["shape"])),
        strides=tuple(map(_decode_dim, data["strides"])),
        alias_groups=tuple(data["alias_groups"]),
    )
