import json
import random

import pytest

from tilebuild import ConfigError
from tilebuild.bundle.model import Dim, Group, Scalar
from tilebuild.spec.model import ArraySpec
from tilebuild.spec.parser.types import parse_type
from tilebuild.spec.place import Place
from tilebuild.spec.writer import spec_text

PLACE = Place("tile.toml", "args.x")


def random_type(rng, depth=0):
    kind = rng.choice(["scalar", "array", "array", "list", "tuple"][: 5 if depth < 3 else 4])
    name = rng.choice(["T", "float32", "float8_e4m3fn"])
    if kind == "scalar":
        return Scalar(name)
    if kind == "tuple":
        return Group(tuple(random_type(rng, depth + 1) for _ in range(rng.randint(1, 3))))
    rank = rng.randrange(5)
    shape = tuple(rng.choice([Dim(), Dim(), Dim(0), Dim(128), Dim(None, 16)]) for _ in range(rank))
    contiguous = rng.randrange(rank) if rank else -1
    strides = tuple(
        None if axis == contiguous else rng.choice([None, None, 0, 64]) for axis in range(rank)
    )
    return ArraySpec(name, shape, strides, contiguous, is_list=kind == "list")


def spelled(spec):
    return json.loads(spec_text(spec))


def test_what_is_spelled_parses_back_whatever_the_spacing():
    rng = random.Random(0)
    for _ in range(2000):
        spec = random_type(rng)
        text = "".join(
            f" {c}\t" if c in "[],:" and rng.random() < 0.3 else c for c in spelled(spec)
        )
        assert parse_type(text, PLACE) == spec, text


def test_damaged_text_parses_or_is_a_config_error():
    rng, refused = random.Random(1), 0
    for _ in range(5000):
        text = list(spelled(random_type(rng)))
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(text) + 1)
            text[place : place + rng.randrange(2)] = rng.choice(["", *"[],:n-.9 é٣\0", "9" * 30])
        try:
            parse_type("".join(text), PLACE)
        except ConfigError as error:
            assert str(error).startswith("tile.toml: args.x: ")
            refused += 1
    assert 2500 < refused < 5000


@pytest.mark.parametrize(
    "text",
    [
        "",
        "T[",
        "T[:]]",
        "T[: :, :]",
        "T[-1]",
        "T[::]",
        "T[3n]",
        "T[1:5]",
        "T[:] x",
        "list[T]",
        "list",
    ]
    + [
        "list[list[T[:]]]",
        "tuple[" * 10 + "T" + "]" * 10,
        "tuple[" * 10**5,
        "T[" + ":," * 65 + "]",
    ],
    ids=lambda text: text[:20],
)
def test_refused(text):
    with pytest.raises(ConfigError):
        parse_type(text, PLACE)
