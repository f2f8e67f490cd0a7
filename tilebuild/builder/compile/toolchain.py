"""Finds tileiras and fatbinary, and runs them: bytecode in, fatbin out."""

import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tilebuild.builder.children.processes import Children
from tilebuild.builder.children.stopping import stoppable_children
from tilebuild.builder.compile.cubin import resources_in
from tilebuild.bundle.model import Resources, arch_number
from tilebuild.cutile.model import Rejected
from tilebuild.errors import CompileError

# Not -concat: driver 580 cannot load such a fatbin.
_FATBINARY_FLAGS = {
    "k.fatbin": ("--64", "-compress-all", "-compress-mode=size"),
    "plain.fatbin": ("--64", "-compress=false"),
}


@dataclass(frozen=True)
class Toolchain:
    tileiras: Path
    fatbinary: Path
    from_pip: bool
    version: str
    identity: str  # the same wherever the same compiler is installed
    archs: tuple[str, ...]
    bytecode_versions: tuple[str, ...]

    def __str__(self) -> str:
        return f"tileiras {self.version} ({'from pip' if self.from_pip else self.tileiras})"


@dataclass(frozen=True)
class CompileJob:
    """One run of the compiler. A fatbin depends only on this and on the toolchain."""

    bytecode: bytes
    arch: str
    opt_level: int
    host: str
    line_info: bool

    def key(self, toolchain: Toolchain) -> str:
        rest = toolchain.identity, self.arch, self.opt_level, self.host, self.line_info
        return hashlib.sha256(repr(rest).encode() + self.bytecode).hexdigest()


@dataclass(frozen=True)
class Compiled:
    fatbin: bytes
    resources: dict[str, Resources]  # by symbol
    plain: bytes  # the fatbin with no compression of its own, for a block
    seconds: float  # that the compiler took


class TimedOut(Rejected):
    pass


def find_toolchain() -> Toolchain:
    from_pip = _pip_tileiras()
    homes = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")] + ["/usr/local/cuda"]
    path = os.pathsep.join([os.environ.get("PATH", ""), *(f"{h}/bin" for h in homes if h)])
    found = from_pip or shutil.which("tileiras", path=path)
    if not found:
        raise CompileError(
            'tileiras, the tile compiler, is not installed. Put "tilebuild[build]" in '
            "build-system.requires or install it, or put a CUDA Toolkit 13.1 or later on PATH."
        )
    tileiras = Path(found).resolve()
    fatbinary = shutil.which("fatbinary", path=f"{tileiras.parent}{os.pathsep}{path}")
    if not fatbinary:
        raise CompileError(f"there is no fatbinary beside {tileiras}; install tilebuild[build]")

    def ask(tool: str | Path, option: str) -> str:
        try:
            with stoppable_children() as children:
                return children.run([tool, option], 60, env=_environment(tileiras))[1]
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CompileError(f"cannot run {tool} ({error}); reinstall it") from None

    banner = ask(tileiras, "--version")
    version = re.search(r"\bV(\d+\.\d+)\.\d+", banner)
    if not version:
        raise CompileError(f"{tileiras} --version gave no version; reinstall it:\n{banner}")
    # tileiras drives these two, which are packaged apart from it.
    ptxas = tileiras.with_name("ptxas")
    nvvm = [*tileiras.parent.parent.glob("lib*/libnvvm.so.?")]
    nvvm += tileiras.parent.parent.glob("nvvm/lib64/libnvvm.so.?")
    parts = [banner, ask(fatbinary, "--version"), _FATBINARY_FLAGS]
    parts += [ask(ptxas, "--version") if ptxas.exists() else "", *map(_sample, [tileiras, *nvvm])]
    listed = re.findall(r"^\d+\.\d+$", ask(tileiras, "--list-versions"), re.MULTILINE)
    return Toolchain(
        tileiras=tileiras,
        fatbinary=Path(fatbinary),
        from_pip=bool(from_pip),
        version=version[0][1:],
        identity=hashlib.sha256(repr(parts).encode()).hexdigest(),
        archs=tuple(re.findall(r"=(sm_\d+)\b", ask(tileiras, "--help"))),
        bytecode_versions=tuple(listed or [version[1]]),
    )


def compile_job(
    toolchain: Toolchain, job: CompileJob, timeout: float, children: Children
) -> Compiled:
    number = arch_number(job.arch)
    # From sm_90 up a cubin serves its own arch alone, and the fatbin must say so.
    image = f"--image3=kind=elf,sm={number}{'a' if number >= 90 else ''},file=k.cubin"
    tileiras = [toolchain.tileiras, "k.bc", "-o", "k.cubin", "--gpu-name", job.arch]
    tileiras += [f"-O{job.opt_level}", *(["--lineinfo"] if job.line_info else [])]
    if job.host != os.uname().machine:
        tileiras.append(f"--host-arch={job.host}")
    with tempfile.TemporaryDirectory(prefix="tilebuild-", ignore_cleanup_errors=True) as scratch:
        # The names are relative, so that no path can get into the output.
        Path(scratch, "k.bc").write_bytes(job.bytecode)
        environment = {**_environment(toolchain.tileiras), "TMPDIR": scratch}
        start, pairs = time.monotonic(), _FATBINARY_FLAGS.items()
        wrappers = (
            [toolchain.fatbinary, *flags, f"--create={name}", image] for name, flags in pairs
        )
        for command in tileiras, *wrappers:
            try:
                status, output = children.run(command, timeout, cwd=scratch, env=environment)
            except subprocess.TimeoutExpired:
                raise TimedOut(
                    f"the compiler ran for more than {timeout:g} s. Use smaller tiles, or raise "
                    "`timeout` in tile.toml."
                ) from None
            if status < 0:
                output += (
                    f"\nthe compiler died of signal {-status}; if memory ran out, lower --jobs"
                )
            if status:
                raise Rejected(output.strip() or f"{command[0]} exited with status {status}")
        cubin = Path(scratch, "k.cubin").read_bytes()
        fatbin, plain = (Path(scratch, name).read_bytes() for name in _FATBINARY_FLAGS)
        return Compiled(fatbin, resources_in(cubin), plain, time.monotonic() - start)


def _pip_tileiras() -> str | None:
    nvidia = importlib.util.find_spec("nvidia")
    folders = (nvidia and nvidia.submodule_search_locations) or []
    path = os.pathsep.join(os.path.join(folder, "cu13", "bin") for folder in folders)
    return shutil.which("tileiras", path=path) if path else None


def _environment(tileiras: Path) -> dict[str, str]:
    """An almost empty environment, since variables such as CUDA_HOME can make tileiras fail."""
    return {"PATH": f"{tileiras.parent}{os.pathsep}{os.defpath}", "LC_ALL": "C"}


def _sample(binary: Path) -> str:
    """Tells builds apart without hashing 100 MB: the size, and the start with its ELF build id."""
    with binary.open("rb") as file:
        return f"{binary.stat().st_size} {hashlib.sha256(file.read(1 << 20)).hexdigest()}"
