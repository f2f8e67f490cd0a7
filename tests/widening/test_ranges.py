"""How a range is narrowed where its values need many variants."""

import pytest

from tilebuild.bundle.identity import KernelId
from tilebuild.widening.ranges import widened
from tilebuild.widening.seen import Invocation, SeenArgument, SeenArray, SeenLaunch
from tilebuild.widening.steps import Step
from tilebuild.widening.trying import Tried

NAME = KernelId.of("lib", "run")


class Library:
    """Stands in for the trier. It takes any length, and counts the families that it is asked."""

    def __init__(self, family_of):
        self.family_of, self.families = family_of, set()

    def run(self, step, call, changes):
        self.families.add(family := self.family_of(changes.get(0, 1000)))
        return Tried(launches=[SeenLaunch(NAME, "")], families={family})


def lengths_for(library):
    x = SeenArray("tensor", False, "float32", (1000,), "None", False, None)
    call = Invocation(NAME, (SeenArgument("x", "either", "{}", (("x", x),)),))
    return widened(Step({call: {1000}}), library, [0]).domains[0]


@pytest.mark.parametrize("family_of, step", [(int.bit_length, 1), (lambda n: n % 512, 8)])
def test_the_step_is_the_shortest_that_needs_few_variants(family_of, step):
    assert lengths_for(Library(family_of)) == range(step, 2**16 + 1, step)


def test_a_size_that_needs_a_variant_for_each_value_is_found_with_few_of_them():
    library = Library(lambda length: length)
    assert lengths_for(library) == sorted([1000, *(2**k for k in range(12))])
    assert len(library.families) < 64
