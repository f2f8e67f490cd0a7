"""Options and output that several commands share."""

import argparse
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tilebuild.builder.compile.capacity import default_jobs
from tilebuild.builder.config.location import package_directory
from tilebuild.builder.config.settings import FILE_NAME, Settings, load_settings
from tilebuild.console import say
from tilebuild.errors import ConfigError, DriverError, counted
from tilebuild.pretend.cards import Card, card_named
from tilebuild.runtime import driver
from tilebuild.spec.place import Place

_MOST_CHANGES = 3


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def add_cache(parser: argparse.ArgumentParser) -> None:
    text = "the cache's directory (default: $TILEBUILD_CACHE_DIR, or ~/.cache/tilebuild)"
    parser.add_argument("--cache-dir", metavar="DIR", help=text)


def add_project(parser: argparse.ArgumentParser, name: str = "project") -> None:
    add = parser.add_argument
    add(
        name,
        nargs="?",
        type=Path,
        default=Path(),
        help="the directory of tile.toml (default: .)",
    )
    add("--archs", help="comma-separated, in place of those in tile.toml ($TILEBUILD_ARCHS)")
    add("--host", help="the CPU that will launch the kernels: x86_64 or aarch64 ($TILEBUILD_HOST)")
    add("--timeout", metavar="SECONDS", help="the limit for one compile ($TILEBUILD_TIMEOUT)")
    add("-j", "--jobs", type=_positive, help="how many compiles run at once ($TILEBUILD_JOBS)")
    add_cache(parser)
    add_json(parser)


def add_package(parser: argparse.ArgumentParser) -> None:
    text = f"a package or a wheel (default: the last build of ./{FILE_NAME})"
    parser.add_argument("--package", help=text)


def add_sweeping(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = "run with no GPU, as on this card or arch (H100, H100:114, sm_90); it may be repeated, "
    text += f"and `all` is the usual card of each arch in {FILE_NAME}"
    add("--pretend", action="append", default=[], metavar="GPU", help=text)
    text = "how many random points a sweep tries (default: %(default)s)"
    add("--points", type=_positive, default=1000, metavar="N", help=text)
    text = "how many processes share the pretend cards and the sweeps (default: all cores with "
    add("-j", "--jobs", type=_positive, metavar="N", help=text + "`--pretend all`, and else one)")


def add_command(parser: argparse.ArgumentParser, is_optional: bool = False) -> None:
    parser.add_argument(
        "command", nargs="*" if is_optional else "+", metavar="COMMAND", help="what to run"
    )
    parser.usage = (
        "%(prog)s [options] -- COMMAND" + "\n       %(prog)s [options] --from DIR" * is_optional
    )
    parser.set_defaults(usage_error=parser.error)


def hint_at_pretending(args: argparse.Namespace) -> None:
    """For a command that launched nothing."""
    if args.command and not args.pretend:
        try:
            driver.device(0)
        except DriverError:
            say("this machine has no GPU to use; put `--pretend H100`, or another card, before --")


def cards_of(args: argparse.Namespace, archs: Sequence[str] | None) -> Sequence[Card | None]:
    """One for each run of the command. None is the machine's own GPU. `all` means `archs`."""
    names = _pretended(args)
    if "all" in names and archs is None:
        raise ConfigError(
            f"--pretend all takes the archs of {FILE_NAME}, and there is none here. Run this in "
            "the project's directory, or name the cards."
        )
    named = (own for name in names for own in (archs or () if name == "all" else [name]))
    cards = [*dict.fromkeys(card_named(name, Place("--pretend")) for name in named)]
    if cards:
        say("no kernel runs on a pretend GPU, so the command's outputs hold no results")
    return cards or [None]


def jobs_of(args: argparse.Namespace) -> int | None:
    """None if the command is to run as it is written, with no sweep in a fork."""
    return args.jobs or (default_jobs() if "all" in _pretended(args) else None)


def _pretended(args: argparse.Namespace) -> list[str]:
    return [name.strip() for given in args.pretend for name in given.split(",")]


def settings_of(args: argparse.Namespace) -> Settings:
    path = args.project if args.project.is_file() else args.project / FILE_NAME
    return load_settings(path, {key: getattr(args, key) for key in ("archs", "host", "timeout")})


def project_of(args: argparse.Namespace) -> tuple[Settings, Path]:
    """The settings, and the directory of its package."""
    settings = settings_of(args)
    return settings, package_directory(settings.path.parent, settings.package)


def print_json(report: Any) -> None:
    print(json.dumps(report, indent=2))


def print_table(rows: Iterable[Sequence[Any]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def change_lines(changes: Iterable[tuple[str, str, str]], is_whole: bool = False) -> Iterator[str]:
    """From the kernel, the arch and the text of each variant that `optimize` or `tune` changed."""
    by_kernel: dict[tuple[str, str], list[str]] = {}
    for kernel, arch, text in changes:
        by_kernel.setdefault((kernel, arch), []).append(text)
    for (kernel, arch), texts in by_kernel.items():
        yield f"\n{kernel} on {arch}: {counted(len(texts), 'variant')} changed\n"
        shown = [*dict.fromkeys(texts)]
        yield from (f"  {text}\n" for text in (shown if is_whole else shown[:_MOST_CHANGES]))
        yield from ["  and others\n"] * (not is_whole and len(shown) > _MOST_CHANGES)


def counts_text(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number above zero, not {text!r}")
    return int(text)
