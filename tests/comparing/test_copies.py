import dataclasses

import pytest

from standin import Array
from tilebuild.comparing.copies import Arguments
from tilebuild.runtime import _native
from tilebuild.runtime.arguments.reading import decode


@pytest.mark.parametrize("slots", [False, True])
def test_copying_a_dataclass_runs_none_of_its_code(slots):
    @dataclasses.dataclass(frozen=True, slots=slots)
    class Job:
        x: object
        n: int = dataclasses.field(init=False, default=3)

        def __post_init__(self):
            made.append(self)

    made, names = [], ("job",)
    args = (Job(Array(16)),)
    call = decode(_native.read(_native.Table("k", names, (b"",)), 0, args)[0], "k", names)
    [copy] = Arguments(names, call.args, args, 0).rebuilt(lambda name, array: name)
    assert (type(copy), copy.x, copy.n, len(made)) == (Job, "job.x", 3, 1)
