"""What a call that missed, or was slow, would have needed."""

from contextlib import suppress

from tilebuild.bundle.facts import Call
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.model import Rejected
from tilebuild.needs.asking import Asker, Needed, as_it_is
from tilebuild.runtime.choice import Chooser
from tilebuild.runtime.explain.suggestions import observed

_asker = Asker()


def needed_by(kernel: Chooser, call: Call, arch: str) -> Needed:
    """A loaded kernel has no source to ask about, so each of its calls counts as its own need."""
    seen = observed(kernel, call, arch)
    if cutile.is_kernel(call.kernel) and kernel.generalizes:
        shared = kernel.open_digest
        with suppress(Rejected):
            name = kernel.name.definition if shared else kernel.name
            return _asker.about(call.kernel, name, seen, arch, shared)[0]
    return as_it_is(kernel.name, seen, arch)
