"""An end-to-end test, from a table that Spark wrote to a finished run. `make cluster-demo` shows its output."""

import json
from urllib.parse import urlsplit

import yaml

from support import cluster, servers
from support.product import condition
from support.servers import HOST, eventually


def service(name, url):
    """Yields a Service and its Endpoints, which give a cluster DNS name to a server on the node."""
    port = urlsplit(url).port
    yield {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"port": port}]}}
    yield {"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": name}} | {
        "subsets": [{"addresses": [{"ip": HOST}], "ports": [{"port": port}]}]
    }


def test_a_scheduled_policy_cleans_a_table_that_spark_wrote(operator, team, spark, rest, s3):
    def show(*arguments):
        output = team.kubectl(*arguments)
        print(f"\n$ kubectl {' '.join(arguments)}\n{output}", end="")
        return output

    print(f"\n$ helm list\n{cluster.call('helm', 'list', '-n', operator.name)}")
    table = f"{servers.add_rest_catalog(spark, rest, s3)}.sales.orders"
    root = "s3://lake/rest/sales/orders"
    spark.sql("CREATE NAMESPACE rest.sales")
    spark.sql(f"CREATE TABLE {table} (id bigint, shop string) USING iceberg PARTITIONED BY (shop)")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('write.delete.mode'='merge-on-read')")
    spark.sql(f"INSERT INTO {table} SELECT id, concat('shop ', id % 3) FROM range(30)")
    spark.sql(f"ALTER TABLE {table} CREATE TAG opening")
    spark.sql(f"DELETE FROM {table} WHERE id = 7")
    spark.sql(f"INSERT OVERWRITE {table} VALUES (99, 'a:b')")
    s3.backdate(root)
    rows = servers.rows_by_snapshot(spark, table)
    kept = s3.files(root)
    kept.add(s3.put(f"{root}/data/being-written.parquet", old=False))
    orphans = {s3.put(f"{root}/{name}") for name in ["data/shop=a%3Ab/failed.parquet", "metadata/failed-m0.avro"]}
    print(f"Spark wrote {len(rows)} snapshots to {root}. It has {len(kept)} files to keep, and these orphans:")
    print(*sorted(orphans), sep="\n")

    team.apply(*service("minio", s3.endpoint), *service("catalog", rest), cluster.keys(s3))
    tracking = {"tier": "gold", "app.kubernetes.io/instance": "gitops"}
    properties = s3.settings | {"s3.endpoint": s3.endpoint.replace(HOST, "minio")}
    nightly = cluster.policy("minutely", tableSelector={"matchLabels": {"tier": "gold"}}, schedule="* * * * *")
    nightly["metadata"]["labels"] = tracking
    resources = [
        nightly,
        cluster.table("orders", "sales.orders", labels=tracking),
        cluster.catalog({"rest": {"uri": rest.replace(HOST, "catalog")}, "properties": properties}),
    ]
    print(f"\n$ kubectl apply -f - <<EOF\n{yaml.safe_dump_all(resources, sort_keys=False)}EOF")
    print(team.apply(*resources), end="")
    show("wait", "--for=condition=Ready", "catalog/lake", "table/orders", "maintenancepolicy/minutely", "--timeout=90s")
    print("\nWaiting for the next minute...")
    name = eventually(lambda: team.all("maintenanceruns"))[0]["metadata"]["name"]
    team.patch("maintenancepolicy/minutely", suspend=True)
    show("wait", "--for=condition=Succeeded", f"maintenancerun/{name}", "--timeout=90s")

    run = team.get(f"maintenancerun/{name}")
    result = run["status"]["tasks"][0]["deleteOrphanFiles"]
    assert (result["deletedFiles"], result["failedFiles"], s3.files(root)) == (2, 0, kept)
    assert servers.rows_by_snapshot(spark, table) == rows and len(rows) == 3
    eventually(lambda: team.get("table/orders")["status"].get("lastSuccessTime"))
    overview = show("get", "lakewarden")
    print(f"\nThe report, {result['reportLocation']}:\n{s3.read(result['reportLocation']).decode()}")
    print(f"Spark reads the same rows as before at all {len(rows)} snapshots.\n")

    assert "LAST SUCCESS" in overview and team.get("table/orders")["status"]["snapshots"] == 3
    assert [condition(run, kind)["status"] for kind in ("Reconciling", "Stalled")] == ["False", "False"]
    assert ("Normal", "Completed") in team.events(name)
    (job,) = team.all("jobs", "lakewarden.io/table=orders")
    assert job["metadata"]["ownerReferences"][0]["uid"] == run["metadata"]["uid"]
    assert run["metadata"]["ownerReferences"][0]["name"] == "minutely"
    assert "gitops" not in json.dumps([run, job])
    seen = team.kubectl("get", "lakewarden,jobs,pods,configmaps,events", "-o", "yaml")
    seen += team.kubectl("logs", f"job/{job['metadata']['name']}") + operator.kubectl("logs", "deployment/lakewarden")
    assert servers.SECRET_KEY not in seen and "client-secret" not in seen and "kube-api-access" not in seen
