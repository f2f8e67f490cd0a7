"""Which releases of cuda-tile can be read at run time, and which can build."""

import sys
from functools import cache

from tilebuild.bundle.model import Annotation
from tilebuild.version import VERSION

_OLDEST, _NEWEST = (1, 5), (1, 9)
_REMEDY = f"Install 'cuda-tile>={_OLDEST[0]}.{_OLDEST[1]},<{_NEWEST[0]}.{_NEWEST[1] + 1}'."


def imported() -> str | None:
    return getattr(sys.modules.get("cuda.tile"), "__version__", None)


@cache
def why_unreadable() -> str | None:
    """A newer release is taken if its kernels still read as expected."""
    if _release() >= _OLDEST and (_release() <= _NEWEST or _passes_trial()):
        return None
    return f"tilebuild {VERSION} cannot read the kernels of cuda-tile {imported()}. {_REMEDY}"


def why_cannot_build() -> str | None:
    """A build goes deep into the front end, which changes with each release."""
    if _release() == _NEWEST:
        return None
    return (
        f"tilebuild {VERSION} builds with cuda-tile {_NEWEST[0]}.{_NEWEST[1]}, and "
        f"{imported()} is installed. Install 'tilebuild[build]', which brings the right one."
    )


def _release() -> tuple[int, ...]:
    import cuda.tile

    return tuple(map(int, cuda.tile.__version__.split(".")[:2]))


def _passes_trial() -> bool:
    import cuda.tile as ct

    from tilebuild.cutile import hooks, jit, kernels

    def trial(array: ct.IndexedWithInt64, size: ct.Constant[int]) -> None:
        pass

    try:
        kernel = ct.kernel(trial, occupancy=ct.ByTarget(sm_90=2))
        hooks.jit(), jit.jit_compiler()
        return (
            kernels.function_of(kernel) is trial
            and kernels.hints_of(kernel)["occupancy"] == (("sm_90", 2),)
            and kernels.parameters_of(kernel)
            == {"array": Annotation(False, True), "size": Annotation(True)}
        )
    except Exception:  # whatever has moved
        return False
