"""Matches `@ct.kernel` objects to bundles, and hands their misses to the JIT where that may be."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, cast

from tilebuild.bundle import checks
from tilebuild.bundle.constants import import_name, name_of
from tilebuild.bundle.exclusion import is_excluded
from tilebuild.bundle.facts import Call
from tilebuild.bundle.hints import HintValue, hints_for
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Variant
from tilebuild.bundle.reader import Bundle
from tilebuild.cutile import hooks, jit, versions
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.model import Target
from tilebuild.cutile.recognizing.fingerprint import Fingerprint
from tilebuild.errors import BundleError, JitRefuses, NoVariantError
from tilebuild.runtime import _native, counts, dispatch, driver, observer, packages, programs
from tilebuild.runtime.arguments.reading import Reading
from tilebuild.runtime.choice import Chooser, Shipped
from tilebuild.runtime.dispatch import Binding, Choice, Dispatcher, Route, warn_once
from tilebuild.runtime.live.identity import Verdicts, identity_of
from tilebuild.runtime.log import INFO, is_set, log, misses_folder
from tilebuild.runtime.remembering import remember

if TYPE_CHECKING:
    from tilebuild.runtime.live.moving import Mover

# Kernel objects that the compiler could not tell apart share a dispatcher, and so its table.
_dispatchers: dict[tuple[Any, ...], "LiveDispatcher"] = {}


def bind(kernel: Any) -> Binding:
    try:
        return _bind(kernel)
    except BundleError as error:
        if not _gives_up(error):
            raise
    return bind(kernel)


def _gives_up(error: BundleError) -> bool:
    """Turns off a damaged pack that activated itself, if the JIT can take over."""
    broken = [
        p
        for p in packages.automatic - packages.declined
        if str(packages.location_of(p)) in str(error)
    ]
    if not broken or no_jit():
        return False
    for package in broken:
        packages.give_up(package)
        warn_once(package, "jit", f"using the JIT, since {package} is damaged: {error}")
    return True


def _bind(kernel: Any) -> Binding:
    if problem := versions.why_unreadable():
        raise BundleError(problem)
    function, hints = cutile.function_of(kernel), cutile.hints_of(kernel)
    (fingerprint, verdicts), registered = identity_of(kernel), packages.registered
    key = (
        fingerprint.digest or function,
        fingerprint.plain,
        *fingerprint.classes,
        function.__module__,
        *hints.items(),
        registered,
    )
    dispatcher = _dispatchers.get(key)
    # What the front end said of one kernel object holds for another only if they share verdicts.
    if not dispatcher or dispatcher.may_judge and dispatcher.verdicts is not verdicts:
        dispatcher = remember(
            _dispatchers, key, LiveDispatcher(kernel, fingerprint, verdicts, hints)
        )
    guards = [(vars(packages), "registered", registered), *fingerprint.guards]
    return dispatcher.binding(guards, fingerprint.later_guards)


def dispatcher_of(kernel: Any) -> "LiveDispatcher":
    return cast(LiveDispatcher, bind(kernel)[1])


def is_strict() -> bool:
    return is_set("TILEBUILD_STRICT")


def no_jit() -> str | None:
    """Why a miss cannot go to the JIT; None if it can."""
    if is_strict():
        return "TILEBUILD_STRICT forbids the JIT."
    return None if has_compiler() else "The JIT cannot step in: tileiras is not installed."


def may_move() -> bool:
    """Whether slow launches go on to the JIT's code. A command that watches must see them slow."""
    return is_set("TILEBUILD_BACKGROUND", by_default=True) and not (observer.current or no_jit())


def _options(dependent: bool) -> dict[str, bool]:
    return {"programmatic_dependent_launch": True} if dependent else {}  # new in cuda-tile 1.6


class LiveDispatcher(Dispatcher):
    """Takes a variant if a plain fingerprint matches, or else if the front end confirms it."""

    def __init__(
        self,
        kernel: Any,
        fingerprint: Fingerprint,
        verdicts: Verdicts,
        hints: Mapping[str, HintValue],
    ) -> None:
        self._fingerprint, self.verdicts, self._problem = fingerprint, verdicts, ""
        self._bundles = list(dict.fromkeys(_bundles_for(cutile.function_of(kernel).__module__)))
        parameters, self._overridden = cutile.parameters_of(kernel), set[str]()
        name = cache(lambda: self._named(kernel))
        shipped = [
            source
            for bundle in self._bundles
            for source in _lookalikes(bundle, kernel, fingerprint, name)
            if [*source.entry.parameters.values()] == [*parameters.values()]
        ]
        equal = [
            s.entry.name for s in shipped if s.listing.fingerprint == fingerprint.digest is not None
        ]
        self._mover: Mover | None = None
        super().__init__(
            equal[0] if equal else name(), parameters, shipped, hints, fingerprint.reads_strides
        )
        self.open_digest = None if self.name.arguments is None else fingerprint.open_digest
        self.may_judge = any(s.listing.function and not fingerprint.plain for s in shipped)

    @property
    def bundles(self) -> list[Bundle]:
        return self._bundles

    @cached_property
    def generalizes(self) -> bool:
        is_usual = any(bundle.manifest.generalizes for bundle in self._bundles)
        return super().generalizes if self.shipped else is_usual

    def is_excluded(self, arch: str) -> bool:
        return any(is_excluded(b.manifest.excluded, self.name, arch) for b in self._bundles)

    def choose(
        self, call: Call, arch: str, any_hints: bool = False
    ) -> tuple[Shipped, Variant] | None:
        for source, variant in self.valid(call, arch, any_hints):
            if self._is_vouched_for(source, call):
                return source, variant
            # A signature finds classes by name, and those must be the arguments' own.
            if all(map(_is_named, call.classes)):
                from tilebuild.runtime.live.judge import confirms

                self.may_judge = True
                target = Target(arch, source.bundle.manifest.toolchain["bytecode"])
                classes = frozenset(self.class_of(cls).digest or object() for cls in call.classes)
                if confirms(variant, call, target, self.verdicts, classes):
                    return source, variant
        return None

    def resolve(self, reading: Reading, kernel: Any) -> Choice:
        self.table.set_jit(hooks.jit().launch, self._mover and self._mover.twin)
        try:
            return super().resolve(reading, kernel)
        except BundleError as error:
            if not _gives_up(error):
                raise
        call = self.decode(reading, kernel)
        limit = driver.device(call.device).grid_limit
        return 0, False, False, limit, *programs.recipe(None, call, {})

    def forget(self) -> None:
        super().forget()
        self._mover = None

    def follows_slow_calls(self) -> bool:
        return super().follows_slow_calls() or may_move()

    def slow(
        self, stream: int, grid: Any, kernel: Any, args: Any, dependent: bool, key: int
    ) -> Any:
        super().slow(stream, grid, kernel, args, dependent, key)
        if not (may_move() and (mover := self._mover or self._new_mover(kernel))):
            return Route.STAYS.value
        route = mover.launch(stream, grid, kernel, args, _options(dependent), key)
        if route is not Route.STAYS:
            counts.count(self.name, "jit")
        # A miss file counts each call, so C must go on asking.
        return (Route.WENT if route is Route.MOVED and misses_folder() else route).value

    def _new_mover(self, kernel: Any) -> "Mover | None":
        try:
            from tilebuild.runtime.live.moving import Mover
        except (ImportError, AttributeError):  # this cuda-tile's compiler is laid out otherwise
            return None
        self._mover = Mover(kernel, self._fingerprint)
        self.table.set_jit(hooks.jit().launch, self._mover.twin)
        return self._mover

    def suits_card(self, variant: Variant, call: Call) -> bool:
        # A live kernel was imported on this card, so a variant that matches it suits the card.
        return True

    def settable_hints(self) -> set[str]:
        return super().settable_hints() | self._overridden

    def accepts_classes(self, source: Shipped, call: Call) -> bool:
        # Asked in any case, since that also sets the guards on the classes.
        return super().accepts_classes(source, call) or source.listing.function is not None

    def same_class(self, built: str | None, now: str | None) -> bool:
        return built is not None and built == now

    def miss(self, call: Call, arch: str) -> None:
        if packages.bundles_are_off():
            return
        from tilebuild.runtime.explain import misses

        if malformed := misses.malformed_call(self, call):
            raise malformed
        if refusal := self._refusal(call, arch):
            if observer.current or no_jit():
                raise refusal
        elif not self.is_excluded(arch):
            self.fall_back(self._explained(call, arch), call, arch)
        elif reason := no_jit():
            why = f"{self.name} is not prebuilt for {arch}, since `exclude` in tile.toml names it."
            raise self.report(NoVariantError(f"{reason} {why}"), call, arch)

    def fall_back(self, error: Exception, call: Call | None, arch: str) -> None:
        self.report(error, call, arch)
        if reason := no_jit():
            raise type(error)(f"{reason} {error}")
        log(INFO, lambda: f"{self.name} falls back to the JIT on {arch}")
        from tilebuild.runtime.live.drift import excuse

        if found := next(filter(None, (excuse(bundle, arch) for bundle in self._bundles)), None):
            warn_once(found[0], "jit", f"using the JIT where it must, since {found[1]}")
        # A pack that was turned off has warned already, and its kernels do not warn again.
        elif self._bundles or not packages.automatic:
            warn_once(self.name, "jit", f"using the JIT. {error}")

    def jit(
        self, stream: int, grid: Any, kernel: Any, args: Any, dependent: bool, key: int
    ) -> None:
        """For a key whose choice was the JIT, if someone listens or strict mode may have begun."""
        launch = hooks.jit().launch
        if no_jit() and not packages.bundles_are_off():  # forbidden since then, so choose again
            self.table.clear()
            launch = _native.launch_unobserved
        else:
            counts.count(self.name, "jit")
            self._note_again(stream, kernel, args, key)
        launch(stream, grid, kernel, args, **_options(dependent))

    def _note_again(self, stream: int, kernel: Any, args: Any, key: int) -> None:
        """Reports a later miss under the same key.

        Constants that no variant fixes are not in the key, so different misses can share one.
        """
        if packages.bundles_are_off() or not dispatch.is_heard():
            return
        notes = self.parameters.values()
        constants = repr([arg for arg, note in zip(args, notes, strict=True) if note.constant])
        if observer.current or not (count := self._lines.get((key, constants))):
            call = self.read(stream, kernel, args)
            arch = driver.device(call.device).arch
            if self.is_excluded(arch):
                if observer.current:
                    observer.current.excluded(self.name.definition)
            else:
                if self.note_new(call, arch, "miss"):
                    self.report(self._explained(call, arch), call, arch)
                if observer.current:
                    observer.current.left(self.miss_key(call, arch))
            count = remember(self._lines, (key, constants), self.counter_for(call, arch))
        count()

    def _refusal(self, call: Call, arch: str) -> JitRefuses | None:
        """The JIT's error, if the build met it. Under a gate the front end is asked too."""
        for source in self.shipped:
            for found in source.entry.refusals:
                is_like = (found.arch, self.asked_of(found.hints)) == (
                    arch,
                    hints_for(arch, self.hints),
                )
                if is_like and checks.is_valid(found, call) and self._is_vouched_for(source, call):
                    why = f"the compiler made no code for this call of {self.name}: {found.message}"
                    return jit.refusal(why, "timeout" if found.timed_out else "compiler")
        from tilebuild.runtime.explain.needed import why_refused

        refused = observer.current and why_refused(self, call, arch)
        return jit.refusal(refused, "front end") if refused else None

    def _is_vouched_for(self, source: Shipped, call: Call) -> bool:
        listing, own = source.listing, self._fingerprint
        if listing.function is None:  # release 0.1 stored nothing but the fingerprint
            return True
        if not (listing.plain and own.plain and listing.fingerprint == own.digest):
            return False
        if not listing.has_enums(own.enums.union(*(self.class_of(c).enums for c in call.classes))):
            return False
        # Digests do not show whether an argument's class is the very one that the kernel reads.
        return not self.changed_class(source, call) and all(
            self.class_of(cls).plain
            and _is_named(cls)
            and all(read is cls for read in own.classes if read.__qualname__ == cls.__qualname__)
            for cls in call.classes
            if not name_of(cls).startswith("cuda.tile:")
        )

    def _named(self, kernel: Any) -> KernelId:
        from tilebuild.runtime.live.naming import name_of_kernel

        found, hints = name_of_kernel(kernel), cutile.hints_of(kernel)
        base = cutile.hints_of(found.declared) if found.declared else dict.fromkeys(hints, 0)
        self._overridden = {key for key in hints if hints[key] != base.get(key)}
        self._problem = found.problem
        return found.kernel

    def _explained(self, call: Call, arch: str) -> Exception:
        from tilebuild.runtime.explain import misses, suggestions
        from tilebuild.runtime.live.drift import why_sourceless

        hopeless = misses.unsupported(arch) or misses.unknown_hints(self)
        if hopeless := hopeless or misses.not_installed(self._bundles, arch):
            return hopeless
        # The other kernels of its factory were tried too, but they do not belong in the message.
        alike = (
            s for s in self.shipped if s.entry.name == self.name or self._is_vouched_for(s, call)
        )
        own = [*filter(_has_variants, alike)]
        refuted = any(source in own for source, _ in self.valid(call, arch))
        if own and not refuted:
            for source in own:
                if not self.accepts_classes(source, call):
                    return misses.changed(
                        self.name, source.bundle, self.changed_class(source, call)
                    )
            return misses.no_variant(
                Chooser(self.name, self.parameters, own, self.hints), call, arch
            )
        for bundle in self._bundles:
            if self.name in bundle.kernels:
                if why := why_sourceless(bundle):
                    return NoVariantError(why)
                is_equal = bundle.kernels[self.name].fingerprint == self._fingerprint.digest
                if is_equal and (unjudged := misses.other_front_end(self.name, bundle)):
                    return unjudged
                classes = (self.changed_class(source, call) for source in own)
                return misses.changed(self.name, bundle, next(filter(None, classes), None))
        text = [f"{self.name} is not prebuilt."]
        text += [packages.no_bundle(p) for p in packages.registered if not packages.location_of(p)]
        if self._problem:
            text.append(f"A build cannot find {self.name.name}: {self._problem}.")
        else:
            text += suggestions.for_new_kernel(self, call, arch, self._bundles)
        return NoVariantError("\n".join(text))


def _lookalikes(
    bundle: Bundle, kernel: Any, fingerprint: Fingerprint, name: Callable[[], KernelId]
) -> Iterator[Shipped]:
    """The bundle's kernels that might be the live one.

    Those are the ones with its fingerprint. Unless all are plain, which proves the match, those
    that were made from a function of the same name are added.
    """
    equal = bundle.by_fingerprint.get(fingerprint.digest, []) if fingerprint.digest else []
    yield from (Shipped(bundle, bundle.entry(found)) for found in equal)
    if equal and fingerprint.plain and all(bundle.kernels[found].plain for found in equal):
        return
    origin, listings = cutile.origin_of(kernel), bundle.factories.items()
    same = [found for found, x in listings if x.fingerprint == fingerprint.open_digest is not None]
    factories = same or [found for found, listing in listings if listing.function == origin]
    if not factories:
        others = (found for found, listing in bundle.kernels.items() if listing.function == origin)
        yield from (Shipped(bundle, bundle.entry(found)) for found in others if found not in equal)
        return
    from tilebuild.bundle.closures import BoundBundle

    numbers = cutile.closure_numbers(cutile.function_of(kernel))
    for factory in (found for found in factories if bundle.entry(found).closure == (*numbers,)):
        digest = fingerprint.digest if same else None
        own = BoundBundle(bundle, factory, name(), digest, [*numbers.values()])
        yield Shipped(own, own.entry(name()))


def _has_variants(source: Shipped) -> bool:
    """A factory may have none for the numbers that this kernel closes over."""
    return any(any(source.bundle.variants(source.entry, arch)) for arch in source.entry.shards)


def _is_named(cls: type) -> bool:
    try:
        return import_name(name_of(cls)) is cls
    except (ImportError, AttributeError):
        return False


def _bundles_for(module: str | None) -> Iterator[Bundle]:
    """Those of the packages around the kernel's module, and of those loaded or activated."""
    if packages.bundles_are_off():
        yield from packages.last_build
        return
    parts = (module or "").split(".")
    around = (".".join(parts[:end]) for end in range(len(parts), 0, -1))
    own = [name for name in around if getattr(sys.modules.get(name), "__path__", None)]
    usable = (
        package for package in (*own, *packages.registered) if package not in packages.declined
    )
    yield from filter(None, map(packages.find, usable))


@cache
def has_compiler() -> bool:
    with (observer.current or observer.Observer()).compiler_shown():
        return jit.jit_compiler() is not None
