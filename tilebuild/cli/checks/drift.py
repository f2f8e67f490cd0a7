"""Sets a bundle against the installed library, in a process of its own, since that imports it."""

import importlib
import os
import subprocess
import sys

from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.storage.codec import OFF_VARIABLE
from tilebuild.errors import DriverError
from tilebuild.pretend.cards import usual_card
from tilebuild.runtime import driver, packages
from tilebuild.runtime.live import drift
from tilebuild.watching.installed import installed_by_name

_DRIFTED, _SECONDS = 3, 600


def check(bundle: Bundle) -> tuple[str | None, str | None]:
    """What has changed, and why that could not be checked."""
    if not drift.outside(bundle):
        return None, None
    command = [sys.executable, "-m", __name__, bundle.location]
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            timeout=_SECONDS,
            env={**os.environ, OFF_VARIABLE: "1"},
        )
    except subprocess.TimeoutExpired:
        return None, f"the installed library, whose import took over {_SECONDS} s"
    last = (done.stderr.strip().splitlines() or [""])[-1]
    if done.returncode == _DRIFTED:
        return last, None
    return None, f"the installed library: {last}" if done.returncode else None


def _main(location: str) -> None:
    packages.check_host = lambda bundle: None  # nothing is launched
    bundle = packages.open_at(os.path.abspath(location))
    try:
        arch = driver.device(0).arch
    except DriverError:
        arch = ""
    if arch not in bundle.archs:
        from tilebuild.pretend.setup import install

        driver.device.cache_clear()
        install(usual_card(arch := bundle.archs[0]))
    why = None
    for module in dict.fromkeys(name.module for name in drift.outside(bundle)):
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            if "." not in (error.name or "") or not f"{module}.".startswith(f"{error.name}."):
                raise
            why = f"the installed library has no module {module}. {drift.cure(bundle)}"
    if why := why or drift.why_drifted(bundle, arch, installed_by_name):
        print(f"\n{why}", file=sys.stderr, flush=True)
        os._exit(_DRIFTED)


if __name__ == "__main__":
    _main(sys.argv[1])
