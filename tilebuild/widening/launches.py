"""Passes each launch of this process on to a listener, as `record` would read it."""

from collections.abc import Callable
from typing import Any

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.facts import Call
from tilebuild.bundle.model import leaves
from tilebuild.cutile import hooks, jit
from tilebuild.record.events import Launched
from tilebuild.record.reading import Reader
from tilebuild.runtime.live import naming
from tilebuild.spec.model import ArraySpec
from tilebuild.watching.events import Log
from tilebuild.widening.seen import SeenLaunch


def listen(listener: Callable[[Launched, Call], None], log: Log, is_real: bool) -> None:
    reader, (jit_launch, jit_search) = Reader(log, is_real), hooks.jit()

    def note(stream: Any, kernel: Any, args: Any) -> None:
        if read := reader.read(stream, kernel, args):
            listener(*read)

    def launch(stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
        jit_launch(stream, grid, kernel, args, **options)
        note(stream, kernel, args)

    def search(given: hooks.Search) -> Any:
        result = jit_search(given)
        note(given.stream, given.kernel_for(result.best.config), given.args_fn(result.best.config))
        return result

    hooks.set_jit(hooks.Hooks(launch, search))
    jit.on_each_new_kernel(naming.note_origin)


def launch_of(launched: Launched) -> SeenLaunch:
    """Numbers and flags are left out, since they may follow from values that were made up."""

    def word(leaf: object) -> str:
        if isinstance(leaf, ArraySpec):
            return f"{leaf.dtype}[{','.join(':' * len(leaf.shape))}]"
        return leaf.text if isinstance(leaf, Constant) and leaf.kind in ("dtype", "enum") else ""

    words = map(word, leaves(spec for _, spec in launched.call.params))
    return SeenLaunch(launched.kernel, " ".join(dict.fromkeys(filter(None, words))))
