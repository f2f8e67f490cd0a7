"""A first tile.toml."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tilebuild.builder.frontend.messages import Guess
from tilebuild.builder.guess.options import constant
from tilebuild.bundle.identity import KernelId
from tilebuild.spec.model import ArraySpec, Axis, Row, single
from tilebuild.spec.toml import toml_value
from tilebuild.spec.writer import header, row_lines

_HEAD = """\
# What tilebuild compiles. A list is an axis, and a table builds the product of its axes.
# The dtypes, ranks and constants below are guesses that the compiler's front end accepts.
# Write what callers pass, or let `tilebuild record --pretend H100 -- COMMAND` find it.
# "T[:, :]" is an array with two axes, and "int32" or "float32" a scalar."""


def first_config(
    package: str, archs: Sequence[str], modules: Sequence[str], guesses: Mapping[KernelId, Guess]
) -> str:
    """With no `modules`, a build imports all that have kernels."""
    lines = [
        _HEAD,
        f"package = {toml_value(package)}  # the bundle goes to its _tilebuild/ directory",
        f"archs = {toml_value(archs)}  # a GPU needs exactly its own",
        "optimize = true  # mend variants that the compiler reports to be slow",
        *[f"modules = {toml_value(modules)}"] * bool(modules),
    ]
    shorts = Counter(name.name for name in guesses)
    for name, guess in guesses.items():
        table = [header(name if shorts[name.name] > 1 else name.name), *_row(guess, archs)]
        if guess.problem:
            why = f"No guess got through the front end: {guess.problem}"
            table = [f"# {line}" for line in (*why.splitlines(), *table)]
        lines += ["", f"# {name}({', '.join(guess.params)})", *table]
    return "\n".join(lines) + "\n"


def _row(guess: Guess, archs: Sequence[str]) -> Iterator[str]:
    arrays = {
        n: s for n, s in guess.params.items() if isinstance(s, ArraySpec) and "float" in s.dtype
    }
    types = [dtype for dtype, _ in Counter(s.dtype for s in arrays.values()).most_common(1)]
    typed = {n: spec._replace(dtype="T") for n, spec in arrays.items() if spec.dtype in types}
    params = single((guess.params | typed).items())
    for name in guess.flags:
        params[name] = Axis((constant(False), constant(True)))
    own = guess.archs if 0 < len(guess.archs) < len(archs) else None
    yield from row_lines(Row(params=params, types=single(("T", t) for t in types), archs=own), 100)
