import pytest

from tilebuild.bundle.checks import Check, checks_of
from tilebuild.errors import BundleError
from tilebuild.export import conditions, entry


def test_a_check_that_cannot_be_written_in_c_stops_the_export(project, monkeypatch):
    bundle, new = project.configure().build(), Check("parity", (1,), 2)
    monkeypatch.setattr(conditions, "checks_of", lambda variant: [*checks_of(variant), new])
    with pytest.raises(BundleError, match="'parity'"):
        entry.export(bundle, "demo")
