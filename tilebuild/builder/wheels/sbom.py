"""Says what made a wheel's kernels, as CycloneDX in the place that PEP 770 gives."""

import json
from typing import Any

from tilebuild.bundle.model import Manifest

FILE = "sboms/tilebuild.cdx.json"  # in the wheel's .dist-info
_DISTRIBUTIONS = {"tileiras": "nvidia-cuda-tileiras"}


def sbom_of(manifest: Manifest, name: str, version: str, archs: tuple[str, ...]) -> bytes:
    """It has no time and no serial number, so that the wheel stays reproducible."""
    tools = {tool: found for tool, found in manifest.toolchain.items() if tool != "bytecode"}
    own, libraries = _part(name, version), [_part(*pair) for pair in manifest.libraries.items()]
    facts = {"archs": ",".join(archs), "host": manifest.host, "bundle-format": manifest.format}
    own["properties"] = [{"name": f"tilebuild:{key}", "value": str(x)} for key, x in facts.items()]
    made_by = [_part(_DISTRIBUTIONS.get(tool, tool), x, "application") for tool, x in tools.items()]
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": own, "tools": {"components": made_by}},
        "components": libraries,  # whose kernels are compiled into the wheel
        "dependencies": [{"ref": own["purl"], "dependsOn": [x["purl"] for x in libraries]}],
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def _part(name: str, version: str, kind: str = "library") -> dict[str, Any]:
    url = f"pkg:pypi/{name.lower().replace('_', '-')}@{version.replace('+', '%2B')}"
    return {"type": kind, "bom-ref": url, "name": name, "version": version, "purl": url}
