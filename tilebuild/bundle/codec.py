"""The JSON of bundle format 1, which docs/bundle-format.md specifies."""

import zlib
from collections.abc import Sequence
from typing import Any

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import (
    Annotation,
    Array,
    Dim,
    FileRef,
    Group,
    KernelEntry,
    Param,
    Resources,
    Scalar,
    Variant,
)

FORMAT = 1
FIRST_READER = "0.1"  # the oldest tilebuild that reads FORMAT
DIRECTORY = "_tilebuild"
MANIFEST = "manifest.json"

# Set in the processes of a build or a recording, where an earlier bundle must play no part.
OFF_VARIABLE = "_TILEBUILD_BUNDLES_OFF"


def shard_of(selectors: Sequence[Any], count: int) -> int:
    """Which of `count` shards holds the variants with these constants."""
    text = "\n".join(f"{constant.kind} {constant.text}" for constant in selectors)
    return zlib.crc32(text.encode(errors="replace")) % count


def encode_entry(entry: KernelEntry) -> dict[str, Any]:
    parameters = [[name, _encode_annotation(note)] for name, note in entry.parameters.items()]
    return {**entry._asdict(), "parameters": parameters}


def decode_entry(data: Any) -> KernelEntry:
    parameters = {name: _decode_annotation(note) for name, note in data["parameters"]}
    if len(data["watched"]) != len(parameters):
        raise ValueError("'watched' does not match the parameters")
    return KernelEntry(
        name=data["name"],
        parameters=parameters,
        watched=tuple(map(tuple, data["watched"])),
        selectors=tuple(range(len(parameters))[index] for index in data["selectors"]),
        shards={arch: tuple(FileRef(*r) for r in refs) for arch, refs in data["shards"].items()},
        classes=dict(data["classes"]),
        layouts=tuple(data["layouts"]),
        hint_names=tuple(data["hint_names"]),
        table_key=data["table_key"],
    )


def encode_shard(variants: Sequence[Variant]) -> dict[str, Any]:
    # Variants share most of their parameters, so each is written, and later decoded, once.
    pool: dict[Param, int] = {}
    rows = [
        {
            **variant._asdict(),
            "params": [pool.setdefault(param, len(pool)) for param in variant.params],
            "hints": dict(variant.hints),
            "resources": variant.resources._asdict(),
        }
        for variant in variants
    ]
    return {"params": [_encode_param(param) for param in pool], "variants": rows}


def decode_shard(data: Any) -> list[Variant]:
    pool = [_decode_param(param) for param in data["params"]]
    return [
        Variant(
            params=tuple([pool[index] for index in row["params"]]),
            hints=tuple(sorted(row["hints"].items())),
            layout=row["layout"],
            rank=int(row["rank"]),
            order=int(row["order"]),
            symbol=row["symbol"],
            fatbin=FileRef(*row["fatbin"]),
            resources=Resources(**row["resources"]),
        )
        for row in data["variants"]
    ]


def _encode_annotation(note: Annotation) -> dict[str, Any]:
    data = {**note._asdict(), "items": [_encode_annotation(item) for item in note.items]}
    return {key: value for key, value in data.items() if value}


def _decode_annotation(data: Any) -> Annotation:
    return Annotation(
        data.get("constant", False),
        data.get("wide", False),
        tuple(data.get("static_shape", ())),
        tuple(data.get("static_strides", ())),
        tuple(map(_decode_annotation, data.get("items", ()))),
    )


def _encode_dim(dim: Dim) -> dict[str, int]:
    return {"multiple_of": dim.divisor} if dim.value is None else {"equals": dim.value}


def _decode_dim(data: Any) -> Dim:
    return Dim(int(data["equals"])) if "equals" in data else Dim(None, int(data["multiple_of"]))


def _encode_param(param: Param) -> dict[str, Any]:
    if isinstance(param, Scalar):
        return {"scalar": param.dtype}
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
        return Scalar(data["scalar"])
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
