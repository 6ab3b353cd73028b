"""Credentials that are written inline in a spec are never copied to a ConfigMap or a Job."""

from support import cluster, copies
from support.product import resource

PASSWORD = "hunter2"


def test_no_job_is_created_from_a_spec_with_credentials(team, site):
    site.add()
    site.connect()
    inline = site.spec | {"properties": site.spec["properties"] | {"token": PASSWORD}}
    target = {"targetCatalogRef": {"name": "inline"}, "targetIdentifier": f"{team.name}.replica"}
    copy = {"copyTable": {"prefixes": copies.prefix_pairs(("s3://lake/rest", "s3://lake/dr")), **target}}
    team.apply(
        resource("Catalog", "inline", inline),
        resource("Catalog", "uri", {"sql": {"uri": f"postgresql://lake:{PASSWORD}@127.0.0.1:1/lake"}}),
        resource("Table", "other", {"catalogRef": {"name": "inline"}, "identifier": "db.other"}),
        resource("Table", "keyed", {"catalogRef": {"name": "lake"}, "location": f"s3a://key:{PASSWORD}/x@lake/t"}),
    )
    for name, field in ("inline", "spec.properties[token]"), ("uri", "spec.sql.uri"):
        message = team.wait_for_condition(f"lwcatalog/{name}", "Ready", "False", "InvalidSpec")
        assert field in message and "spec.propertiesFrom" in message
    assert PASSWORD not in team.wait_for_condition("table/keyed", "Ready", "False", "InvalidSpec")

    team.apply(
        cluster.run("verify", "other", tasks=[{"verifyTable": {}}]),
        cluster.run("resolve", "other", tasks=[{"resolveCommits": {}}]),
        cluster.run("copy", tasks=[copy]),
        cluster.run("keyed", "keyed", tasks=[{"verifyTable": {}}]),
    )
    for name in "verify", "resolve", "copy", "keyed":
        assert "spec.propertiesFrom" in team.wait_for_condition(f"lwrun/{name}", "Succeeded", "False", "InvalidSpec")
    assert PASSWORD not in team.kubectl("get", "configmaps,jobs,pods,events", "-o", "yaml")

    team.apply(resource("Catalog", "inline", site.spec | {"propertiesFrom": [{"secretRef": {"name": "keys"}}]}))
    team.wait_for_condition("lwcatalog/inline", "Ready", "True", "Surveyed")
