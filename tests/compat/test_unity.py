"""Tests the limits of Unity Catalog's Iceberg endpoint."""

from compat.sites import on
from support.tables import Lake


@on("unity")
def test_a_copy_is_refused_before_any_file_is_copied(site):
    """The server's configuration lists its endpoints, and the one that registers a table is not among them."""
    source = Lake(site.folder)
    source.create()

    outcome = site.copy_from(source)

    assert site.files() == set(), outcome.message
    assert outcome.reason != "Completed"
    assert "register" in outcome.message
