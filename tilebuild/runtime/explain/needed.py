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
    if cutile.is_kernel(call.kernel) and kernel.generalizes:
        with suppress(Rejected):
            return _asked(kernel, call, arch)
    return as_it_is(kernel.name, observed(kernel, call, arch), arch)


def why_refused(kernel: Chooser, call: Call, arch: str) -> str:
    """Empty if the front end takes this call of a live kernel."""
    try:
        _asked(kernel, call, arch)
    except Rejected as error:
        return f"{kernel.name}: {error}"
    return ""


def _asked(kernel: Chooser, call: Call, arch: str) -> Needed:
    name = kernel.name.definition if kernel.open_digest else kernel.name
    seen = observed(kernel, call, arch)
    return _asker.about(call.kernel, name, seen, arch, kernel.open_digest).needed
