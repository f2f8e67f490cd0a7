"""Turns a plan and its fatbins into a bundle."""

from importlib import metadata

from tilebuild.builder.compile.tasks import Task
from tilebuild.builder.compile.toolchain import Compiled
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.roles import side_arrays
from tilebuild.builder.project import Project
from tilebuild.bundle import checks, codec
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import (
    KernelEntry,
    Manifest,
    ManifestKernel,
    Variant,
)
from tilebuild.bundle.writer import BundleWriter
from tilebuild.cutile.model import Lowered
from tilebuild.spec.rungs import LADDER, required
from tilebuild.version import VERSION


class Packer:
    def __init__(self, project: Project) -> None:
        self._project, self._writer = project, BundleWriter()
        self._built: dict[tuple[str, str], Variant] = {}
        self._needs_its_hints: set[str] = set()  # kernels that other hints could hang or round anew

    def add(self, task: Task, compiled: Compiled, lowered: Lowered) -> None:
        ref = self._writer.add_fatbin(task.kernel.name, task.arch, compiled.fatbin)
        if any(use.atomics or use.float_sums for use in lowered.uses.values()):
            self._needs_its_hints.add(task.kernel.name)
        for symbol, params, jit_padding, _ in task.batch.signatures:
            planned = task.kernel.variants[task.arch][symbol]
            self._built[task.arch, symbol] = Variant(
                kind=planned.kind,
                params=params,
                hints=planned.hints,
                layout=planned.layout,
                priority=planned.priority,
                order=planned.order,
                symbol=symbol,
                fatbin=ref,
                resources=compiled.resources[symbol],
                bytecode=lowered.digests[symbol],
                side_arrays=side_arrays(planned.point.specs, lowered.uses[symbol]),
                jit_padding=jit_padding,
                lifting=lowered.liftings.get(symbol),
                card=planned.card,
            )

    def has(self, kernel: KernelPlan, arch: str) -> bool:
        return any((arch, symbol) in self._built for symbol in kernel.variants[arch])

    def finish(self, sources: dict[str, str]) -> BundleWriter:
        project, writer = self._project, self._writer
        entries = {kernel.name: self._entry(kernel) for kernel in project.kernels}
        own = project.settings.package.partition(".")[0]
        manifest = Manifest(
            format=(number := codec.format_for(self._built.values())),
            needs=codec.FIRST_READERS[number],
            package=project.settings.package,
            host=project.settings.host,
            archs=project.archs,
            sources=sources,
            activates=project.settings.activate,
            libraries=_versions(
                {kernel.name.module.partition(".")[0] for kernel in project.kernels} - {own}
            ),
            helpers=tuple(
                sorted({p for k in project.kernels for p in k.listed.info.packages} - {own})
            ),
            toolchain={
                "tilebuild": VERSION,
                "cuda-tile": project.cuda_tile_version,
                "tileiras": project.toolchain.version,
                "bytecode": project.bytecode_version,
            },
            kernels={
                kernel.name: ManifestKernel(
                    file=writer.add_entry(entries[kernel.name]),
                    fingerprint=kernel.listed.info.fingerprint,
                    function=kernel.listed.info.function,
                    plain=kernel.listed.info.plain,
                    maker=kernel.listed.info.maker,
                )
                for kernel in project.kernels
            },
        )
        writer.add_manifest(manifest)
        return writer

    def _entry(self, kernel: KernelPlan) -> KernelEntry:
        info = kernel.listed.info
        built = {arch: self._built_for(kernel, arch) for arch in kernel.variants}
        planned = [variant for arch in kernel.variants.values() for variant in arch.values()]
        columns = [{v.signature.params[i] for v in planned} for i in range(len(info.parameters))]
        selectors = tuple(
            index
            for index, column in enumerate(columns)
            if all(isinstance(param, Constant) for param in column)
        )
        declared = (pair for arch in kernel.variants for pair in hints_for(arch, info.hints))
        assumed: list[set[checks.Check]] = [set() for _ in columns]
        for variant in (v for arch in built.values() for v in arch):
            for check in checks.checks_of(variant):
                assumed[check.path[0]].add(check)
        return KernelEntry(
            name=kernel.name,
            parameters=info.parameters,
            watched=tuple(tuple(sorted(checks.watched_by(column))) for column in assumed),
            selectors=selectors,
            shards={
                arch: self._writer.add_shards(kernel.name, arch, variants, selectors)
                for arch, variants in built.items()
            },
            classes=dict(sorted(kernel.listed.classes.items())),
            layouts=kernel.listed.layouts
            or (LADDER if self._project.settings.optional_rungs else required(LADDER)),
            hint_names=tuple(sorted({*dict(declared), *(n for v in planned for n, _ in v.hints)})),
            table_key=kernel.listed.table_key,
            any_hints=kernel.generalized is not None and kernel.name not in self._needs_its_hints,
            searches=tuple(s for s in kernel.listed.searches if s.arch in kernel.variants),
        )

    def _built_for(self, kernel: KernelPlan, arch: str) -> list[Variant]:
        built = (self._built.get((arch, symbol)) for symbol in kernel.variants[arch])
        return sorted(filter(None, built), key=lambda variant: variant.priority)


def _versions(packages: set[str]) -> dict[str, str]:
    owners = metadata.packages_distributions() if packages else {}
    names = {name for package in packages for name in owners.get(package, ())}
    return {name: metadata.version(name) for name in sorted(names)}
