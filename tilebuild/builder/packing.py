"""Turns a plan and its fatbins into a bundle, once it has been checked against the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import metadata

from tilebuild.builder.compile.rounds import Done
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.listing import Listed
from tilebuild.builder.plan.merging import joined
from tilebuild.builder.project import Project
from tilebuild.builder.rows import Built, SlowRow, checked, serving_rows, with_sizes
from tilebuild.builder.storing import stored
from tilebuild.bundle import checks
from tilebuild.bundle.closures import bound, bound_refusals
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import FileRef, KernelEntry, Manifest, ManifestKernel, Refusal, Variant
from tilebuild.bundle.storage import codec
from tilebuild.bundle.storage.writer import BundleWriter
from tilebuild.needs.roles import side_arrays
from tilebuild.spec.rungs import LADDER, required
from tilebuild.version import VERSION


@dataclass
class _Packed:
    listed: Listed
    any_hints: bool
    closure: tuple[str, ...] = ()  # the names of the numbers that its variants leave open
    variants: dict[str, list[Variant]] = field(default_factory=dict)  # by arch
    refusals: tuple[Refusal, ...] = ()


def pack(
    project: Project, done: Done, sources: dict[str, str], compress: Callable[[bytes], bytes]
) -> tuple[BundleWriter, list[SlowRow]]:
    """Only under a budget may there be slow rows."""
    settings, (writer, refs) = project.settings, stored(done.outcomes, compress, project.jobs)
    built = _variants(done, refs)
    rows = [*serving_rows(done, built)]
    slow, built = checked(project.settings, done, rows), with_sizes(built, rows)
    # Other hints could make these hang, or round anew.
    touchy = {
        task.kernel.name
        for task, outcome in done.outcomes
        if outcome.lowered and any(u.atomics or u.float_sums for u in outcome.lowered.uses.values())
    }
    kernels, factories = dict[KernelId, _Packed](), dict[KernelId, _Packed]()
    for plan in done.kernels:
        any_hints = plan.generalized is not None and plan.name not in touchy
        own = {arch: found for arch in plan.variants if (found := built.get((plan.name, arch)))}
        refusals, closure = tuple(done.refusals.get(plan.name, ())), (*plan.listed.info.closure,)
        if own and closure:
            factories[plan.name] = _Packed(plan.listed, any_hints, closure, own, refusals)
        for member, arch, variants in _of_members(plan, own):
            packed = kernels.setdefault(member.info.name, _Packed(member, any_hints))
            packed.listed = joined(packed.listed, member)
            packed.any_hints &= any_hints
            numbers = [*member.info.closure.values()]
            packed.refusals = bound_refusals(refusals, numbers) if closure else refusals
            packed.variants.setdefault(arch, []).extend(variants)

    def listings(found: dict[KernelId, _Packed]) -> dict[KernelId, ManifestKernel]:
        return {name: _listing(project, found[name], writer) for name in found}

    package = settings.package.partition(".")[0]
    everything = [variant for found in built.values() for variant in found]
    reads_strides = any(plan.listed.info.reads_strides for plan in done.kernels)
    manifest = Manifest(
        format=(number := codec.format_for(everything, reads_strides or writer.is_compressed)),
        needs=codec.FIRST_READERS[number],
        package=settings.package,
        host=settings.host,
        archs=project.archs,
        sources=sources,
        activates=settings.activate,
        libraries=_versions({name.module.partition(".")[0] for name in kernels} - {package}),
        helpers=tuple(
            sorted({p for k in done.kernels for p in k.listed.info.packages} - {package})
        ),
        toolchain={
            "tilebuild": VERSION,
            "cuda-tile": project.cuda_tile_version,
            "tileiras": project.toolchain.version,
            "bytecode": project.bytecode_version,
        },
        kernels=listings(kernels),
        factories=listings(factories),
        excluded=settings.exclude,
        generalizes=settings.generalize,
    )
    writer.add_manifest(manifest)
    return writer, slow


def _variants(done: Done, refs: list[FileRef]) -> Built:
    built: Built = {}
    for (task, outcome), ref in zip(done.outcomes, refs, strict=True):
        compiled, lowered = outcome.compiled, outcome.lowered
        assert compiled and lowered
        for signature in task.batch.signatures:
            symbol, planned = signature.symbol, task.planned(signature)
            variant = planned.variant()._replace(
                fatbin=ref,
                resources=compiled.resources[symbol],
                bytecode=lowered.digests[symbol],
                side_arrays=side_arrays(planned.point.specs, lowered.uses[symbol]),
                lifting=lowered.liftings.get(symbol),
            )
            built.setdefault((task.kernel.name, task.arch), []).append(variant)
    return {
        key: sorted(found, key=lambda v: (v.priority, v.symbol)) for key, found in built.items()
    }


def _of_members(
    plan: KernelPlan, built: dict[str, list[Variant]]
) -> Iterator[tuple[Listed, str, list[Variant]]]:
    """A factory's kernel that a row names is a kernel of the bundle, like any other."""
    for part in plan.parts:
        archs = set[str]().union(*part.calls.values())
        for member, arch in ((m, arch) for m in part.members for arch in built if arch in archs):
            variants = [variant for variant in built[arch] if variant.card == part.card]
            if plan.listed.info.closure:
                numbers = [*member.info.closure.values()]
                variants = [*filter(None, (bound(variant, numbers) for variant in variants))]
            if variants:
                yield member, arch, variants


def _listing(project: Project, packed: _Packed, writer: BundleWriter) -> ManifestKernel:
    listed, info = packed.listed, packed.listed.info
    parameters = {
        name: note for name, note in info.parameters.items() if name not in packed.closure
    }
    built = {arch: packed.variants[arch] for arch in project.archs if arch in packed.variants}
    everything = [variant for variants in built.values() for variant in variants]
    selectors = tuple(
        index
        for index in range(len(parameters))
        if all(isinstance(variant.params[index], Constant) for variant in everything)
    )
    declared = (pair for arch in built for pair in hints_for(arch, info.hints))
    assumed: list[set[checks.Check]] = [set() for _ in info.parameters]
    described: list[Variant | Refusal] = [*everything, *packed.refusals]
    for check in (check for variant in described for check in checks.checks_of(variant)):
        for position in check.path[:1]:
            assumed[position].add(check)
    entry = KernelEntry(
        name=info.name,
        parameters=parameters,
        watched=tuple(tuple(sorted(checks.watched_by(x))) for x in assumed[: len(parameters)]),
        selectors=selectors,
        shards={
            arch: writer.add_shards(info.name, arch, variants, selectors)
            for arch, variants in built.items()
        },
        classes=dict(sorted(listed.classes.items())),
        layouts=listed.layouts or (LADDER if project.settings.optional_rungs else required(LADDER)),
        hint_names=tuple(sorted({*dict(declared), *(n for v in everything for n, _ in v.hints)})),
        table_key=listed.table_key,
        any_hints=packed.any_hints,
        searches=tuple(search for search in listed.searches if search.arch in built),
        closure=packed.closure,
        reads_strides=info.reads_strides,
        refusals=packed.refusals,
    )
    return ManifestKernel(
        writer.add_entry(entry), info.fingerprint, info.function, info.plain, info.maker, info.enums
    )


def _versions(packages: set[str]) -> dict[str, str]:
    owners = metadata.packages_distributions() if packages else {}
    names = {name for package in packages for name in owners.get(package, ())}
    return {name: metadata.version(name) for name in sorted(names)}
