"""A Catalog passes its CA bundle to its pods, and reports unknown properties."""

from support import cluster
from support.proxy import Proxy, self_signed
from support.servers import eventually


def test_the_worker_trusts_a_private_ca_and_an_unknown_property_emits_an_event(team, site, rest, s3, tmp_path):
    pem, tls = self_signed(tmp_path)
    table = site.add()
    team.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": {"ca.crt": pem}})
    with Proxy(rest, tls) as catalog, Proxy(s3.endpoint, tls) as store:
        properties = s3.settings | {"s3.endpoint": store.url, "s3.regoin": "x"}
        site.connect(rest={"uri": catalog.url}, properties=properties, caBundleRef={"name": "ca", "key": "ca.crt"})
        team.apply(cluster.run("r"))
        team.wait_for_condition("lwrun/r", "Succeeded", "True", "Completed")
    assert f"{table.location()}/data/orphan" not in s3.files(table.location())
    eventually(lambda: ("Warning", "UnknownProperty") in team.events("lake"))
