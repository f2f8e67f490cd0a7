"""The calls into a library, as `widen` saw them."""

from typing import NamedTuple

from tilebuild.bundle.identity import KernelId


def mention(module: str, name: str) -> str:
    """Source for something that the script imports. `script` gives it its name there."""
    first, dot, rest = name.partition(".")
    return f"\0{module}:{first}\0{dot}{rest}"


class Integers(NamedTuple):
    """The values in an array of integers."""

    low: int
    high: int
    total: int
    is_sorted: bool
    longest: int  # the largest step from one to the next
    ignored: int | None  # the one negative value among them, which the rest leaves out


class SeenArray(NamedTuple):
    maker: str  # the script's function for it
    is_on_host: bool
    dtype: str
    shape: tuple[int, ...]
    layout: str  # as source
    requires_grad: bool
    integers: Integers | None


class Plain(NamedTuple):
    source: str
    number: int | float | None = None


Leaf = SeenArray | Plain
NOTHING = Plain("None")


class SeenArgument(NamedTuple):
    name: str
    way: str  # "position", "keyword", "either", or "receiver" for the object of a method
    template: str  # source, with `{}` for each leaf
    leaves: tuple[tuple[str, Leaf], ...]  # each with a name
    is_default: bool = False


class Invocation(NamedTuple):
    operator: KernelId
    args: tuple[SeenArgument, ...]
    autocast: str | None = None  # the dtype
    has_grad: bool = True

    @property
    def leaves(self) -> list[Leaf]:
        return [leaf for argument in self.args for _, leaf in argument.leaves]


class SeenLaunch(NamedTuple):
    """What a step must launch to count as having made a launch again."""

    kernel: KernelId
    types: str


class Sighting(NamedTuple):
    launch: SeenLaunch
    exactly: bytes  # a digest of its row
    extents: frozenset[int]  # of its arrays
    chain: tuple[Invocation, ...]  # the calls on its stack that can be made again, outermost first
    why_not: str  # why the nearest other one cannot
    is_backward: bool


class Setting(NamedTuple):
    """The library read this environment variable."""

    name: str
    value: str | None


class Interpreter(NamedTuple):
    executable: str
    card: str  # that it launched on
