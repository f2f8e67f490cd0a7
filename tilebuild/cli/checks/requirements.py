"""Reads requirement strings. Versions need `packaging`, which the build extra brings."""

import re
from collections.abc import Iterable


def name_of(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0].lower()


def naming(name: str, requirements: Iterable[str]) -> list[str]:
    return [
        requirement for requirement in requirements if _plain(name_of(requirement)) == _plain(name)
    ]


def ensures(requirement: str, least: str) -> bool | None:
    """Whether the requirement always applies and rules out all versions before `least`.

    Returns None for a URL, whose version is not known.
    """
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.version import InvalidVersion, Version

    try:
        parsed = Requirement(requirement)
        floors = [
            Version(clause.version.removesuffix(".*"))
            for clause in parsed.specifier
            if clause.operator in (">", ">=", "==", "===", "~=")
        ]
    except (InvalidRequirement, InvalidVersion):
        return False
    if "extra" in str(parsed.marker):
        return False
    return None if parsed.url else any(floor >= Version(least) for floor in floors)


def admits(requirement: str, version: str) -> bool:
    from packaging.requirements import Requirement

    return bool(Requirement(requirement).specifier.contains(version, prereleases=True))


def bounds(requirement: str, version: str) -> bool:
    """Whether it takes this version, and neither every earlier nor every later one."""
    try:
        return [admits(requirement, other) for other in ("0.0.0.1", version, "9999!1")] == [
            False,
            True,
            False,
        ]
    except (ImportError, ValueError):
        return f"=={version}" in requirement.replace(" ", "")


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.lower())
