"""The keys of each of tile.toml's tables, with their JSON Schema.

The parser takes its valid keys from here, and `python -m tilebuild.spec.keys` prints the schema
that is shipped as tile.schema.json.
"""

import json
from collections.abc import Mapping
from typing import TypeAlias

from tilebuild.bundle.dtypes import ARRAY_DTYPES, SCALAR_DTYPES
from tilebuild.bundle.hints import HINT_VALUES
from tilebuild.spec.rungs import LADDER, PINNABLE

Schema: TypeAlias = Mapping[str, object]
Keys: TypeAlias = Mapping[str, Schema]

# For messages and editors. The plan checks an arch against what the installed tileiras offers.
USUAL_ARCHS = [f"sm_{n}" for n in (80, 86, 87, 89, 90, 100, 103, 110, 120, 121)]
MOST_VARIANTS, TIMEOUT = 100_000, 300

_STRING, _BOOLEAN = {"type": "string"}, {"type": "boolean"}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _list(item: Schema, fewest: int = 1) -> Schema:
    return {"type": "array", "minItems": fewest, "items": item}


def _axis(item: Schema) -> Schema:
    return {"anyOf": [item, _list(item)]}


def _by_name(item: Schema) -> Schema:
    return {"type": "object", "additionalProperties": item}


def _table(keys: Keys) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": keys}


def _about(description: str, schema: Schema) -> Schema:
    return {"description": description, **schema}


def _group(item: str) -> Keys:
    return {"tuple": _list(_ref(item), 0), "dataclass": _STRING, "fields": _by_name(_ref(item))}


def _hint(values: tuple[int, ...]) -> Schema:
    few = len(values) < 8
    valid = (
        {"enum": [*values]} if few else {"type": "integer", "minimum": 1, "maximum": max(values)}
    )
    number = {"anyOf": [valid, _ref("none")]}
    return _axis({"anyOf": [number, _by_name(number)]})


SEEN_KEYS: Keys = {"base": {"enum": [1, 16]}, "distinct": _BOOLEAN, "strides": {"type": "array"}}
ARGUMENT_KEYS: Keys = {
    "type": _STRING,
    "layout": {"enum": list(PINNABLE)},
    "index": {"enum": ["int32", "int64"]},
    "seen": _table(SEEN_KEYS),
    "constant": _ref("constant"),
    **_group("argument"),
}
CONSTANT_KEYS: Keys = {
    "dtype": _ref("dtype"),
    "enum": _STRING,
    "none": {"const": True},
    **_group("constant"),
}
FACTORY_KEYS: Keys = {**CONSTANT_KEYS, "function": _STRING}
SEARCH_KEYS: Keys = {
    "arch": _STRING,
    "kind": _STRING,
    "sizes": _by_name(_list({"type": "integer"}, 0)),
    "varying": _by_name(_list({"type": "integer"}, 0)),
    "timings": _by_name(_list({"type": "number"}, 3)),
}
_GENERALIZE = _about("Build variants that also serve values which no row has.", _BOOLEAN)
_OPTIMIZE = _about("Change hints where the compiler's report shows a sure gain.", _BOOLEAN)
ROW_KEYS: Keys = {
    "args": _about(
        "The type of each parameter that is not a constant.", _by_name(_axis(_ref("argument")))
    ),
    "types": _about("Names for dtypes, to be used in args.", _by_name(_axis(_ref("dtype")))),
    "constants": _about(
        "The values of each ct.Constant parameter.", _by_name(_axis(_ref("constant")))
    ),
    "together": _about(
        "Constants that go together: lists of one length, with a value for each call.",
        _by_name(_list(_ref("constant"))),
    ),
    "hints": _ref("hints"),
    "runtime": _about(
        "ct.Constant parameters to build as run-time scalars, with their types.",
        _by_name(_axis({**_STRING, "examples": list(SCALAR_DTYPES)})),
    ),
    "factory": _about(
        "Keyword arguments for the function that makes the kernel.",
        _by_name(_axis(_ref("constant"))),
    ),
    "archs": _ref("archs"),
    "layouts": _ref("layouts"),
    "candidate": _about("Leave out the variants that do not compile, as a search would.", _BOOLEAN),
}
TABLE_KEYS: Keys = {
    **ROW_KEYS,
    "may-alias": _about("Groups of parameters whose memory may overlap.", _list(_list(_STRING), 0)),
    "generalize": _GENERALIZE,
    "optimize": _OPTIMIZE,
    "swept": _about("Its rows come from `tilebuild.sweep`, which showed what is needed.", _BOOLEAN),
    "search": _about("Searches that `tilebuild record` saw timed.", _list(_table(SEARCH_KEYS))),
    "config": _about("Rows that override the table's keys name by name.", _list(_ref("row"))),
    "extra": _about("Complete rows, which take no axis from the table.", _list(_ref("row"))),
}
EXCLUSION_KEYS: Keys = {"kernel": _STRING, "archs": _ref("archs")}
INCLUDED_KEYS: Keys = {
    "cards": _about("The cards to import on, such as H100 or sm_90:114.", _axis(_STRING)),
    "versions": _about("The libraries that `tilebuild record` ran with.", _by_name(_STRING)),
    "kernel": _about("A table for each kernel, by name or module:name.", _by_name(_ref("table"))),
}
TOP_KEYS: Keys = {
    "package": _about("The package that gets the bundle.", _STRING),
    "archs": _ref("archs"),
    "modules": _about(
        "The modules to import. The default is those of the package that make kernels.",
        _axis(_STRING),
    ),
    "include": _about(
        "More files of [kernel] tables.", {"type": ["string", "array"], "items": _STRING}
    ),
    "layouts": _ref("layouts"),
    "generalize": _GENERALIZE,
    "optimize": _OPTIMIZE,
    "exclude": _about(
        "Kernels that are not built, as module:kernel or module.*.",
        {"anyOf": [_ref("exclusion"), _list(_ref("exclusion"), 0)]},
    ),
    "activate": _about("The installed wheel activates its bundle by itself.", _BOOLEAN),
    **INCLUDED_KEYS,
    "host": _about(
        "The CPU that will launch the kernels.", {**_STRING, "examples": ["x86_64", "aarch64"]}
    ),
    "line-info": _about("Keep source lines for profilers. This embeds their path.", _BOOLEAN),
    "budget": _about(
        "The most for one arch. Variants that only buy speed are dropped to meet it.",
        {"type": ["integer", "string"], "examples": ["20 MB"]},
    ),
    "max-size": _about(
        "Fail if the bundle is larger.", {"type": ["integer", "string"], "examples": ["200 MB"]}
    ),
    "max-variants": _about(
        "Refuse a larger plan.", {"type": "integer", "minimum": 1, "default": MOST_VARIANTS}
    ),
    "timeout": _about(
        "Seconds for one compile.", {"type": "number", "exclusiveMinimum": 0, "default": TIMEOUT}
    ),
}


def json_schema() -> Schema:
    arch = {"type": ["string", "number"], "pattern": "[0-9]", "examples": USUAL_ARCHS}
    types = ["float32", "T[:, :]", "T[::1, :]", "list[T[:]]", "tuple[int32, T[:]]"]
    definitions = {
        "archs": _about("GPU architectures, such as sm_90.", _axis(arch)),
        "none": {"const": {"none": True}},
        "layout": {"enum": list(LADDER)},
        "layouts": _about("The rungs of the layout ladder to build.", _axis(_ref("layout"))),
        "dtype": {**_STRING, "examples": list(ARRAY_DTYPES)},
        "argument": {"anyOf": [{**_STRING, "examples": types}, _table(ARGUMENT_KEYS)]},
        "constant": {"anyOf": [{"type": ["boolean", "number", "string"]}, _table(FACTORY_KEYS)]},
        "hints": _about(
            "Compiler hints, over the decorator's own. A table by arch is a ByTarget.",
            _table({name: _hint(values) for name, values in HINT_VALUES.items()}),
        ),
        "exclusion": {"anyOf": [_STRING, _table(EXCLUSION_KEYS)]},
        "row": _table(ROW_KEYS),
        "table": _table(TABLE_KEYS),
    }
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "tile.toml"}
    return {**head, **_table(TOP_KEYS), "definitions": definitions}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
