"""Which releases of cuda-tile can be read at run time, and which can build."""

import sys
from collections.abc import Callable
from functools import cache

from tilebuild.bundle.model import Annotation
from tilebuild.version import VERSION

_OLDEST, _NEWEST = (1, 5), (1, 9)
_REMEDY = f"Install 'cuda-tile>={_OLDEST[0]}.{_OLDEST[1]},<{_NEWEST[0]}.{_NEWEST[1] + 1}'."
_TESTED = f"{_NEWEST[0]}.{_NEWEST[1]}"
_PIN = f"Install 'cuda-tile[tileiras]=={_TESTED}.*'."


def imported() -> str | None:
    return getattr(sys.modules.get("cuda.tile"), "__version__", None)


@cache
def why_unreadable() -> str | None:
    """A newer release is taken if its kernels still read as expected."""
    if _release() >= _OLDEST and (_release() <= _NEWEST or _passes_trial()):
        return None
    return f"tilebuild {VERSION} cannot read the kernels of cuda-tile {imported()}. {_REMEDY}"


@cache
def why_cannot_build() -> str | None:
    """A build goes deep into the front end, so a newer release is first tried on known kernels."""
    ours = f"tilebuild {VERSION}"
    if _release() < _NEWEST:
        return f"{ours} builds with cuda-tile {_TESTED}, and {imported()} is installed. {_PIN}"
    if _release() == _NEWEST or not (failure := _failure_of(_try_lowering)):
        return None
    return f"{ours} cannot build with cuda-tile {imported()}, which has changed ({failure}). {_PIN}"


@cache
def why_cannot_lift() -> str | None:
    if why_cannot_build() or _release() == _NEWEST or not (failure := _failure_of(_try_lifting)):
        return why_cannot_build()
    return (
        f"tilebuild {VERSION} cannot lift constants with cuda-tile {imported()}, since the "
        f"internals that lifting needs have moved ({failure}). {_PIN} Or build with "
        "`generalize = false` in tile.toml, which serves only the constants in the rows."
    )


def untested() -> list[str]:
    """A note for a build, if it has to make one."""
    note = (
        f"cuda-tile {imported()} is untested with tilebuild {VERSION}, which knows {_TESTED}. It "
        "behaved on a few known kernels. Run `tilebuild compare` before you release."
    )
    return [note] * (_release() > _NEWEST)


def _failure_of(trial: Callable[[], None]) -> str | None:
    try:
        trial()
    except Exception as error:  # whatever has moved
        return str(error).partition("\n")[0] or type(error).__name__
    return None


def _try_lowering() -> None:
    from tilebuild.cutile import known

    if why_unreadable():
        raise ValueError("its kernels cannot be read")
    known.try_lowering()


def _try_lifting() -> None:
    """The known kernels do not reach all that lifting uses, so each name must be there too."""
    from tilebuild.cutile import internals, known

    if names := internals.moved("lifting"):
        raise ValueError(", ".join([*names][:3]))
    known.try_lifting()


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
