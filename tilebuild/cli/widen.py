"""Run a command, and write a script of sweeps from the calls into the library that it made.

The command may be the library's tests, a training job or a server's warm-up, and it may fail.
Exits with 1 if no step could be written. It never overwrites a file.

Example:
  tilebuild widen --pretend H100 -- python -m pytest tests
"""

import argparse
import importlib.util
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import tilebuild
from tilebuild.cli import options
from tilebuild.console import say
from tilebuild.errors import ConfigError, Error, counted
from tilebuild.files import write_whole
from tilebuild.pretend.cards import card_named
from tilebuild.record.events import NotRecorded
from tilebuild.spec.parser import names
from tilebuild.spec.place import Place
from tilebuild.watching.events import Event, Notice
from tilebuild.watching.orders import Orders
from tilebuild.watching.watch import watch
from tilebuild.widening import choosing
from tilebuild.widening.job import Watching
from tilebuild.widening.script import domain_text, names_of, script_of
from tilebuild.widening.seen import Interpreter, Setting, Sighting

_SECRET = re.compile("key|token|secret|pass|auth|credential", re.IGNORECASE)
_MOST_NOTICES = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("sweep.py"), help="default: %(default)s")
    add("--pretend", metavar="GPU", help="run with no GPU, as on this card or arch")
    text = "the library's packages or modules, comma-separated (default: each kernel's package)"
    add("--modules", metavar="M", action="append", default=[], help=text)
    options.add_command(parser)


def run(args: argparse.Namespace) -> int:
    path = args.output
    _check_free(path)
    given = (name for text in args.modules for name in text.split(","))
    modules = tuple(names.module(name.strip(), Place("--modules")) for name in given)
    card = card_named(args.pretend, Place("--pretend")) if args.pretend else None
    status, events = watch(args.command, Orders(Watching(modules), card))
    for notice in [event.text for event in events if isinstance(event, Notice)][:_MOST_NOTICES]:
        say(notice)
    if status:
        say(f"the command ended with status {status}; what it launched until then counts")
    unnamed = sorted(event for event in events if isinstance(event, NotRecorded))
    for kernel, why in unnamed:
        print(f"no step: {kernel}: {why}")
    if not any(isinstance(event, Sighting) for event in events):
        say(f"the command launched no kernel{' to record' * bool(unnamed)}, so nothing was written")
        options.hint_at_pretending(args)
        return 1
    environment = _environment(events)
    answer = _answer(events, path, environment)
    print(*_report(answer), sep="\n")
    if not answer.steps:
        say("no launch can be made again, so nothing was written")
        return 1
    _check_free(path)
    write_whole(path, _tidied(script_of(answer.steps, environment), path).encode())
    print(
        f"Wrote {path}, with {counted(len(answer.steps), 'step')}. Check its ranges, and then "
        f"run:\ntilebuild record --pretend all -- python {path}"
    )
    return 0


def _check_free(path: Path) -> None:
    if os.path.lexists(path):
        raise ConfigError(f"{path} exists already; move it away, or name another with --output")
    if not os.access(path.absolute().parent, os.W_OK):
        raise ConfigError(f"cannot write in {path.absolute().parent}; give another --output")


def _environment(events: Sequence[Event]) -> dict[str, str]:
    """The library's switches that had one value throughout. No path or secret is among them."""
    settings = [event for event in events if isinstance(event, Setting)]
    steady = (s for s in settings if sum(other.name == s.name for other in settings) == 1)
    return {
        name: value
        for name, value in steady
        if value and re.fullmatch(r"[\w.,-]{1,16}", value) and re.fullmatch(r"\w+", name)
        if not (_SECRET.search(name) or name.startswith(("PYTEST_", "TILEBUILD_", "_", "CUDA_")))
    }


def _answer(events: Sequence[Event], path: Path, environment: dict[str, str]) -> choosing.Selection:
    executable, card = next(event for event in events if isinstance(event, Interpreter))
    sightings = [event for event in events if isinstance(event, Sighting)]
    question = choosing.Question(sightings, card_named(card, Place()), str(path.absolute().parent))
    # The command may have an environment of its own, without tilebuild.
    start = f"import sys; sys.path.append({os.path.dirname(tilebuild.__path__[0])!r}); "
    with tempfile.NamedTemporaryFile(prefix="tilebuild-") as file:
        Path(file.name).write_bytes(pickle.dumps(question))
        command = executable, "-c", start + choosing.START, file.name
        ended = subprocess.run(command, env=os.environ | environment, stdout=subprocess.DEVNULL)
        if ended.returncode:
            raise Error(f"trying the steps ended with status {ended.returncode}; see above")
        answer: choosing.Selection = pickle.loads(Path(file.name).read_bytes())
    return answer


def _report(answer: choosing.Selection) -> Iterator[str]:
    for step, name in zip(answer.steps, names_of(answer.steps), strict=True):
        yield f"run_{name}: {step.operator}, in {counted(len(step.cases), 'case')}"
        yield from sorted(
            f"    {x} in {domain_text(step, i)}" for i, x in enumerate(step.variables)
        )
        yield from (f"    {note}" for note in step.notes)
    for launch, why in sorted(answer.lost.items()):
        yield f"no step: {launch.kernel} on {launch.types}: {why}"


def _tidied(text: str, path: Path) -> str:
    """Only ruff knows the project's own order of imports and length of lines."""
    for job in (["check", "--select=I", "--fix"], ["format"]) * bool(
        importlib.util.find_spec("ruff")
    ):
        command = sys.executable, "-m", "ruff", *job, "--quiet", f"--stdin-filename={path}"
        text = subprocess.run(command, input=text, capture_output=True, text=True).stdout or text
    return text
