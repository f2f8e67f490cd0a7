"""tile.toml as people save it, and what they are told when it is wrong."""

import json
import re
import tomllib

import jsonschema
import pytest
import tomli

from projects import FILL, FILL_TABLE, REPOSITORY
from tilebuild import ConfigError
from tilebuild.builder.config.settings import load_settings
from tilebuild.bundle import dtypes, hints
from tilebuild.spec import keys
from tilebuild.spec import rungs as layouts

CLEAN = """package = "PKG"
archs = ["sm_80", "sm_90"]
layouts = ["packed", "strided"]
[kernel.fill]
args = { out = "T[:]" }
types = { T = ["float16", "bfloat16"] }
constants = { TILE = [16, 32] }
"""
MESSY = {
    "BOM and CRLF": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "spaces": lambda text: re.sub('"([^"]*)"', r'" \1 "', text).replace("\n", " \t\n"),
    "archs": lambda text: text.replace('"sm_80", "sm_90"', '"SM_90", 90, 9.0, "8.0", "sm_90a"'),
    "archs in a string": lambda text: text.replace('["sm_80", "sm_90"]', '"sm90, compute_80"'),
    "repeats": lambda text: text.replace("[16, 32]", "[16, 16, 32, 16]"),
    "dtypes": lambda text: text.replace('"float16", "bfloat16"', '"fp16", "torch.float16", "BF16"'),
    "dtypes in types": lambda text: text.replace(
        '"T[:]"', '["half[:]", "T[ : ]", "np.float16[::1]"]'
    ),
    "layouts": lambda text: text.replace('"packed", "strided"', '"Strided", "packed"'),
    "inline table on lines": lambda text: text.replace("{ out", "{\n  out").replace('" }', '",\n}'),
}


@pytest.mark.parametrize("case", MESSY)
def test_a_messy_file_gives_the_same_bundle(project, case):
    project.write("PKG/kernels.py", FILL)
    path = project.write("tile.toml", CLEAN)
    project.build()
    clean, messy = project.files(), MESSY[case](path.read_text())
    path.write_bytes(messy if isinstance(messy, bytes) else messy.encode())
    project.build()
    assert project.files() == clean


# A change to CLEAN, and the start of the message after the file's name.
MISTAKES = [
    ("archs =", "arch =", 'unknown key "arch"; choose from: archs, '),
    ("constants", "constant", 'kernel.fill: unknown key "constant"; choose from: constants'),
    ("kernel.fill", "kernel.fil", 'kernel.fil: unknown kernel "fil"; choose from: fill'),
    ("kernel.fill", 'kernel."PKG.kernels:fil"', 'kernel."PKG.kernels:fil": PKG.kernels:fil does not'),
    ("TILE =", "TILES =", 'kernel.fill.constants.TILES: unknown parameter of PKG.kernels:fill, "TILES"; choose from: TILE'),
    ('"float16"', '"flaot16"', 'kernel.fill.types.T: unknown dtype "flaot16"; choose from: float16'),
    ('"T[:]"', '"U[:]"', 'kernel.fill.args.out: unknown dtype "U"; choose from: '),
    ('"T[:]"', '"T[:"', "kernel.fill.args.out: in the type \"T[:\", expected , or ] but found the end"),
    ('"T[:]"', '"T"', 'kernel.fill.args.out: float16 cannot be used here; choose from: float32'),
    ('"T[:]"', "3", "kernel.fill.args.out: expected a type"),
    ('"sm_80"', '"sm_75"', 'archs: cuTile does not support sm_75. It needs sm_80 or later.'),
    ('"sm_80"', '"sm_91"', "archs: the installed tileiras does not offer sm_91; choose from: sm_"),
    ('"sm_80"', '"hopper"', 'archs: unknown arch "hopper"; choose from: '),
    ('"packed"', '"paked"', 'layouts: unknown layout "paked"; choose from: packed'),
    ("[16, 32]", "[]", "kernel.fill.constants.TILE: the list is empty"),
    ("[16, 32]", "[[1, 2]]", "kernel.fill.constants.TILE: expected a number, a string or a table"),
    ("[16, 32]", "1979-05-27", "kernel.fill.constants.TILE: expected a number"),
    ("[16, 32]", '{ enum = "enum:Enum" }', "kernel.fill.constants.TILE: enum:Enum is <enum"),
    ("[16, 32]", "{ tuple = [" * 9 + "] }" * 9, "kernel.fill.constants.TILE.tuple.tuple."),
    ("constants = { TILE = [16, 32] }", "", "kernel.fill: missing parameters: TILE. Add them as in constants"),
    ("constants = { TILE = [16, 32] }", "runtime.out = 'int32'", "kernel.fill.runtime.out: is not a ct.Constant"),
    ('"T[:]" }', '"T[:]", TILE = "int32" }', "kernel.fill.constants.TILE: is under `args` too"),
    ("types", "hints.num_ctas = 3\ntypes", "kernel.fill.hints.num_ctas: expected one of 1, 2, 4"),
    ("types", "hints.ocupancy = 3\ntypes", 'kernel.fill.hints: unknown key "ocupancy"; choose from: occ'),
    ("types", "may-alias = [['out']]\ntypes", "kernel.fill.may-alias: ['out'] must cover at least two"),
    ("types", "may-alias = ['out']\ntypes", "kernel.fill.may-alias: expected lists of names"),
    ("types", "timeout = 9\ntypes", "kernel.fill.timeout: belongs at the top of the file"),
    ('"T[:]"', '"float32[:]"', "kernel.fill.types.T: nothing under `args` uses it"),
    ("[kernel.fill]", "[kernel.'PKG.kernels:fill']\nhints.occupancy = 2\n[kernel.fill]", 'kernel."PKG.kernels:fill": has no `args`'),
    ("types", f"factory = {{ a = {[*range(300)]}, b = {[*range(300)]} }}\ntypes", "kernel.fill.factory: a x b and the other axes make 180,000"),
    ("types", "archs = 90\nconfig = [{ archs = 80 }]\ntypes", "archs: sm_80, sm_90 leaves nothing to build"),
    ("types", "config = {}\ntypes", "kernel.fill.config: expected rows"),
    ('package = "PKG"', "", "`package` is missing"),
    ('"PKG"', '"my-pkg"', "package: expected a name that Python can import"),
    ('"PKG"', '"absent"', "package: there is no directory"),
    ('"PKG"', "“PKG”", "is not valid TOML"),
    ("layouts", "max-size = 'big'\nlayouts", "max-size: expected a size"),
    ("layouts", "timeout = 0\nlayouts", "timeout: expected a number of seconds"),
    ("layouts", "#" * (9 << 20) + "\nlayouts", "is larger than 8 MB"),
]  # fmt: skip


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES, ids=[m[2][:50] for m in MISTAKES])
def test_mistakes(project, capfd, old, new, message):
    assert old in CLEAN
    project.write("PKG/kernels.py", FILL)
    project.write("tile.toml", CLEAN.replace(old, new, 1))
    assert f"tilebuild: error: tile.toml: {message}" in project.failure(capfd)
    assert not project.place.exists()


def test_the_environment_overrides_the_file(project, capfd, monkeypatch):
    project.configure(FILL_TABLE + "config = [{ archs = [80, 90] }]")
    monkeypatch.setenv("TILEBUILD_ARCHS", "8.0, sm_120")
    assert project.build().archs == ("sm_80",)
    for value, message in ("120", "sm_120 leaves nothing to build"), (",", "the list is empty"):
        monkeypatch.setenv("TILEBUILD_ARCHS", value)
        assert f"TILEBUILD_ARCHS: {message}" in project.failure(capfd)
    monkeypatch.setenv("TILEBUILD_ARCHS", "")
    monkeypatch.setenv("TILEBUILD_JOBS", "many")
    assert "TILEBUILD_JOBS: expected a whole number" in project.failure(capfd)


def test_a_mistake_in_an_included_file_names_that_file(project, capfd):
    project.configure(top='include = ["more.toml"]')
    assert "more.toml: there is no such file" in project.failure(capfd)
    project.write("more.toml", 'package = "x"')
    assert 'more.toml: unknown key "package"; choose from: kernel' in project.failure(capfd)


SCHEMA = json.loads((REPOSITORY / "tilebuild/tile.schema.json").read_text())


def test_the_schema_has_the_parsers_keys_and_values():
    assert keys.json_schema() == SCHEMA, "run `make schema`"
    parts = SCHEMA["definitions"]
    assert set(SCHEMA["properties"]) == set(keys.TOP_KEYS)
    assert set(parts["row"]["properties"]) == set(keys.ROW_KEYS)
    assert set(parts["table"]["properties"]) == set(keys.TABLE_KEYS)
    assert set(parts["argument"]["anyOf"][1]["properties"]) == set(keys.ARGUMENT_KEYS)
    assert set(parts["constant"]["anyOf"][1]["properties"]) == {*keys.CONSTANT_KEYS, "function"}
    assert set(parts["hints"]["properties"]) == set(hints.HINT_VALUES)
    assert parts["layout"]["enum"] == list(layouts.LADDER)
    assert parts["dtype"]["examples"] == list(dtypes.ARRAY_DTYPES)


def test_the_schema_takes_the_projects_own_files():
    files = [
        path
        for top in ("examples", "sample_pkg", "tests")
        for path in (REPOSITORY / top).rglob("tile*.toml")
    ]
    assert len(files) >= 4
    for path in files:
        jsonschema.validate(tomli.loads(path.read_text()), SCHEMA)


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES[:-1], ids=lambda text: text[:20])
def test_the_schema_refuses_only_what_the_parser_refuses(project, old, new, message):
    path = project.write("tile.toml", CLEAN.replace(old, new, 1))
    if "not valid TOML" in message:
        return
    valid = jsonschema.Draft7Validator(SCHEMA).is_valid(tomllib.loads(path.read_text()))
    if re.search(
        'unknown (key|layout|arch ")|list is empty|expected (a type|one of|rows|lists)', message
    ):
        assert not valid
    if not valid:
        with pytest.raises(ConfigError):
            load_settings(path)
