"""Puts a build's fatbins into the files of its bundle."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tilebuild.builder.compile.tasks import Outcome, Task
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import FileRef
from tilebuild.bundle.storage import blocks
from tilebuild.bundle.storage.writer import BundleWriter

# Blocks would save little in a smaller bundle, so it keeps a format that older releases read.
LEAST_FOR_BLOCKS = 200_000


def stored(
    outcomes: Sequence[tuple[Task, Outcome]], compress: Callable[[bytes], bytes], jobs: int
) -> tuple[BundleWriter, list[FileRef]]:
    """A new bundle with the code of each task, and where that is."""
    code = [(task, outcome.compiled) for task, outcome in outcomes if outcome.compiled]
    writer = BundleWriter(sum(len(compiled.fatbin) for _, compiled in code) >= LEAST_FOR_BLOCKS)
    if not writer.is_compressed:
        return writer, [writer.add_fatbin(t.kernel.name, t.arch, c.fatbin) for t, c in code]
    by_kernel: dict[tuple[KernelId, str], list[bytes]] = {}
    for task, compiled in code:
        by_kernel.setdefault((task.kernel.name.definition, task.arch), []).append(compiled.plain)
    groups = [(key, group) for key, own in by_kernel.items() for group in blocks.grouped(own)]
    with ThreadPoolExecutor(jobs) as pool:
        packed = pool.map(lambda pair: compress(b"".join(pair[1])), groups)
        refs = {
            (key, fatbin): ref
            for (key, group), block in zip(groups, packed, strict=True)
            for fatbin, ref in zip(group, writer.add_block(*key, group, block), strict=True)
        }
    return writer, [refs[(t.kernel.name.definition, t.arch), c.plain] for t, c in code]
