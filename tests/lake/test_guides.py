"""Runs the commands of the guides, and of the command line's tutorial, exactly as they are written."""

import os
import re
import subprocess
import time

import yaml
from pyiceberg.catalog import load_catalog

from support import manual, product, servers
from support.product import resource
from support.tables import SCHEMA, Lake, append, data_files, ids


def guide(page, folder, spark=None):
    """Returns a function for each numbered step of a guide. It runs the step's commands and returns their output."""
    path = {"PATH": f"{product.BINARY.parent}:{os.environ['PATH']}"}

    def step(text):
        printed = ""
        for language, code in manual.CODE_BLOCK.findall(text):
            for statement in code.split(";")[:-1] if language == "sql" else ():
                spark.sql(statement)
            if language == "sh":
                shell = ["bash", "-ec", code]
                done = subprocess.run(shell, cwd=folder, env=os.environ | path, capture_output=True, text=True)
                assert done.returncode == 0, done.stdout + done.stderr
                printed += done.stdout
        return printed

    return [lambda text=text: step(text) for text in manual.numbered_steps(page)]


def describe(file, catalog, spec, secrets, table, **labels):
    named = resource("Table", table, {"catalogRef": {"name": catalog}, "identifier": "sales.orders"}, labels=labels)
    file.write_text(yaml.safe_dump_all([*product.catalog_with_secret(catalog, spec, secrets, catalog), named]))


def test_the_tutorial_without_a_cluster_works(tmp_path):
    create, preview, expire = guide("getting-started/without-a-cluster.md", tmp_path)
    replaced = tmp_path / "demo/warehouse/sales/orders/data/first.parquet"

    assert re.search(r"orders +table +True", create())
    assert preview().count("wouldDelete") == 3 and replaced.exists()
    assert "deletedFiles: 3" in expire() and not replaced.exists()


def test_the_guide_to_moving_a_table_works(tmp_path, s3, rest, spark):
    client = load_catalog("rest", uri=rest, token="static-bearer", **s3.properties)
    client.create_namespace("sales")
    table = client.create_table("sales.orders", SCHEMA)
    append(table, 1)
    s3.client.create_bucket(Bucket="lake-new")
    spec = {"rest": {"uri": rest}, "properties": s3.settings}
    describe(tmp_path / "lake.yaml", "lake", spec, s3.keys | {"token": "static-bearer"}, "orders")
    spark.sql(f"USE {servers.add_rest_catalog(spark, rest, s3)}")
    copy, finish, swap, check = guide("guides/moving-a-table.md", tmp_path, spark)

    copy()
    append(table, 2)
    finish()
    swap()
    assert "s3://lake-new/rest/sales/orders" in check()

    for file in s3.files(table.location()):
        s3.client.delete_object(Bucket="lake", Key=servers.key_of(file))
    spark.sql("INSERT INTO sales.orders VALUES (3)")
    moved = client.load_table("sales.orders")
    assert ids(moved) == [1, 2, 3] and all(file.startswith("s3://lake-new/") for file in data_files(moved))


def test_the_recovery_drill_works(tmp_path, other_s3):
    second = Lake(tmp_path, other_s3, "dr")
    for bucket in "lake-dr", "lake-drill":
        other_s3.client.create_bucket(Bucket=bucket)
    describe(tmp_path / "dr.yaml", "dr", second.spec, other_s3.keys, "orders-dr")
    replicate, inspect, rehearse, fail_over = guide("guides/recovery-drill.md", tmp_path)

    (tmp_path / "site").mkdir()
    with servers.minio(tmp_path / "site") as s3:
        first = Lake(tmp_path, s3)
        first.catalog.create_namespace("sales")
        table = first.catalog.create_table("sales.orders", SCHEMA)
        append(table, 1)
        describe(tmp_path / "lake.yaml", "lake", first.spec, s3.keys, "orders", tier="gold")
        replicate()
    for file in "lake.yaml", "default.db":
        (tmp_path / file).unlink()

    assert time.strftime("%FT%TZ", time.gmtime(table.metadata.last_updated_ms // 1000)) in inspect()
    rehearse()
    append(second.catalog.load_table("drill.orders"), 2)
    assert [ids(second.catalog.load_table(f"{name}.orders")) for name in ("drill", "sales")] == [[1, 2], [1]]
    assert re.search("Completed +promoteReplica", fail_over())
    append(second.catalog.load_table("sales.orders"), 3)
    assert ids(second.catalog.load_table("sales.orders")) == [1, 3]
