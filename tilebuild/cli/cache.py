"""Show the cache of compiled kernels, or make it smaller.

`prune` removes the entries that were used longest ago, until its limits hold.

Example:
  tilebuild cache prune --max-size 2GB --max-age 30
"""

import argparse

from tilebuild.builder.cache import Cache
from tilebuild.cli import options
from tilebuild.errors import ConfigError, counted
from tilebuild.files import size_text
from tilebuild.spec.parser import names
from tilebuild.spec.place import Place


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", choices=("show", "prune", "clear"), default="show")
    add("--max-size", metavar="SIZE", help="for prune: the size to come down to, such as 2GB")
    add("--max-age", metavar="DAYS", type=float, help="for prune: remove what is unused this long")
    options.add_cache(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    cache, removed = Cache(args.cache_dir), []
    if (args.action == "prune") != (args.max_size is not None or args.max_age is not None):
        raise ConfigError("give `prune` together with --max-size, --max-age or both")
    if args.max_age is not None and not args.max_age >= 0:
        raise ConfigError("--max-age takes a number of days that is not negative")
    if args.action == "clear":
        removed = cache.prune(0, None)
    elif args.action == "prune":
        size = None if args.max_size is None else names.size(args.max_size, Place("--max-size"))
        removed = cache.prune(size, None if args.max_age is None else args.max_age * 86400)
    items = cache.items()
    size, freed = (sum(item.size for item in group) for group in (items, removed))
    # The front end's answers are small, and count only in the sizes.
    count, gone = (sum(not item.is_answer for item in group) for group in (items, removed))
    if args.json:
        now = {"directory": str(cache.directory), "entries": count, "bytes": size}
        options.print_json({**now, "removed_entries": gone, "removed_bytes": freed})
        return 0
    if args.action != "show":
        print(f"removed {counted(gone, 'entry', 'entries')}, {size_text(freed)}")
    print(f"{cache.directory}: {counted(count, 'entry', 'entries')}, {size_text(size)}")
    return 0
