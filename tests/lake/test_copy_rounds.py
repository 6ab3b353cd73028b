"""Spark writes, compacts and expires a table, and repeated copies keep its replica current in each kind of catalog."""

import json

import pytest

from support import copies, product, servers
from support.servers import POSTGRES_PASSWORD, S3_IO, rows_by_snapshot, unique
from support.tables import files, local

MERGE_ON_READ = "'write.delete.mode'='merge-on-read', 'write.update.mode'='merge-on-read'"


class Replica:
    def __init__(self, kind, spark, folder, fixture):
        self.spark = spark
        self.namespace = unique("n")
        self.secrets = {}
        self.source = f"src.{self.namespace}.t"
        self.table = f"dr.{self.namespace}.t"
        self.warehouse = f"{folder}/source"
        self.root = f"{folder}/a-longer-target"
        self.read = copies.read_local
        self.list = files
        servers.add_catalog(spark, "src", {"type": "hadoop", "warehouse": self.warehouse})
        self.spec = {"filesystem": {"warehouse": self.root}}
        in_spark = {"type": "hadoop"}
        if kind != "filesystem":
            s3 = fixture("s3")
            self.root = f"s3://lake/{unique('dr')}"
            self.read = s3.read
            self.list = s3.files
            self.secrets = s3.keys
            self.spec = {"properties": s3.settings}
            in_spark = s3.properties | {"io-impl": S3_IO}
        if kind == "rest":
            self.spec |= {"rest": {"uri": fixture("rest")}}
            self.secrets = self.secrets | {"token": "static-bearer"}
            in_spark |= {"type": "rest", "uri": fixture("rest"), "token": "static-bearer"}
        elif kind == "sql":
            self.spec |= {"sql": {"uri": f"postgresql://lake@{fixture('postgres')}", "catalogName": "dr"}}
            self.secrets = self.secrets | {"jdbc.password": POSTGRES_PASSWORD}
            login = {"jdbc.user": "lake", "jdbc.password": POSTGRES_PASSWORD, "clients": "1"}
            in_spark |= {"type": "jdbc", "uri": f"jdbc:postgresql://{fixture('postgres')}"} | login
        servers.add_catalog(spark, "dr", in_spark | {"warehouse": self.root})

    def write(self, *statements):
        for statement in statements:
            self.spark.sql(statement.format(t=self.source, name=f"'{self.namespace}.t'")).collect()

    def run(self, **task):
        task |= {"prefixes": copies.prefix_pairs((self.warehouse, self.root)), "targetCatalogRef": {"name": "dr"}}
        source = {"filesystem": {"warehouse": self.warehouse}}
        target = (self.spec, self.secrets)
        return product.run_task(source, f"{self.namespace}.t", task, kind="copyTable", target=target)

    def copy(self, **task):
        """Copies with pruning, and asserts that the replica has the same content as the source."""
        before = files(self.warehouse)
        outcome = self.run(prune=True, **task)
        assert (outcome.reason, outcome.committed) == ("Completed", "True"), outcome.message
        assert files(self.warehouse) == before and not list(local(self.warehouse).rglob("_lakewarden"))
        self.referenced = copies.audit(outcome.result["metadataLocation"], self.root, self.read)
        self.metadata = copies.read_json(outcome.result["metadataLocation"], self.read)
        for query in "SELECT * FROM {}.refs", "DESCRIBE {}", "SELECT * FROM {}":
            assert self.rows(query, self.table) == self.rows(query, self.source)
        assert rows_by_snapshot(self.spark, self.table) == rows_by_snapshot(self.spark, self.source)
        again = self.run(prune=True)
        assert (again.reason, again.committed, again.result["copiedFiles"]) == ("Completed", None, 0), again.message
        return outcome.result

    def rows(self, query, table):
        return sorted(map(repr, self.spark.sql(query.format(table)).collect()))

    def unreferenced_files(self):
        return {file for file in self.list(self.root) - self.referenced if not file.endswith((".json", ".text"))}

    def promote(self):
        outcome = product.run_task(self.spec, f"{self.namespace}.t", kind="promoteReplica", secrets=self.secrets)
        assert outcome.reason == "Completed", outcome.message


@pytest.fixture(params=["sql", "filesystem", "rest"])
def replica(request, spark, tmp_path):
    return Replica(request.param, spark, tmp_path, request.getfixturevalue)


def insert(start, more_columns=""):
    return f"INSERT INTO {{t}} SELECT id, 'k' || id % 2{more_columns} FROM range({start}, {start + 20}, 1, 1)"


EXPIRE = "CALL src.system.expire_snapshots(table => {name}, older_than => TIMESTAMP '2100-01-01 00:00:00')"
CREATE = (
    "CREATE TABLE {t} (id bigint, k string) USING iceberg PARTITIONED BY (k) TBLPROPERTIES (%s, 'format-version'=%d)"
)


def test_a_replica_follows_writes_compaction_and_expiry_of_its_source(replica, s3):
    replica.write(CREATE % (MERGE_ON_READ, 1))
    replica.copy()
    replica.write(insert(0), "ALTER TABLE {t} SET TBLPROPERTIES ('format-version'=2, 'a'='1')", insert(20))
    replica.write("DELETE FROM {t} WHERE id % 7 = 0", "ALTER TABLE {t} CREATE TAG first RETAIN 900 DAYS")
    replica.copy(verify="Content")

    replica.write(insert(40))
    assert replica.copy()["copiedFiles"] == 4

    replica.write(
        "ALTER TABLE {t} ADD COLUMNS (note string, brief int)",
        "ALTER TABLE {t} ADD PARTITION FIELD bucket(2, id)",
        "ALTER TABLE {t} WRITE ORDERED BY note",
        "ALTER TABLE {t} DROP COLUMN brief",
        "ALTER TABLE {t} UNSET TBLPROPERTIES ('a')",
        "UPDATE {t} SET note = 'x' WHERE id % 5 = 0",
        "CALL src.system.rewrite_manifests({name})",
        "ALTER TABLE {t} CREATE BRANCH audit",
        "CALL src.system.compute_table_stats({name})",
    )
    replica.copy()
    assert "a" not in replica.metadata["properties"] and len(replica.metadata["statistics"]) == 1

    replica.write("CALL src.system.rewrite_data_files(table => {name}, options => map('rewrite-all', 'true'))")
    replica.write("ALTER TABLE {t} DROP TAG first", "ALTER TABLE {t} DROP BRANCH audit", insert(60, ", 'note'"), EXPIRE)
    pruned = replica.copy()["prunedFiles"]
    if "rest" in replica.spec:
        assert pruned == 0
        s3.backdate(f"{replica.metadata['location']}/_lakewarden/replica", include_state=True)
        pruned = replica.run(prune=True).result["prunedFiles"]
    assert pruned > 10
    assert replica.unreferenced_files() == set() and replica.metadata["statistics"] == []

    replica.promote()
    replica.spark.sql(f"DELETE FROM {replica.table} WHERE id < 30")
    replica.spark.sql(insert(100, ", 'note'").format(t=replica.table))
    assert replica.spark.table(replica.table).count() == 69
    assert replica.run(onDiverged="Replace").reason == "TargetDiverged"


def test_row_ids_survive_snapshots_that_expire_between_copies(replica):
    replica.write(CREATE % (MERGE_ON_READ, 2), insert(0), "DELETE FROM {t} WHERE id = 3")
    replica.copy()
    replica.write(insert(20), "ALTER TABLE {t} SET TBLPROPERTIES ('format-version'=3)", insert(40))
    replica.write("DELETE FROM {t} WHERE id % 7 = 0")
    replica.copy()
    replica.write(insert(60), insert(80), "UPDATE {t} SET id = -id WHERE id % 9 = 0", EXPIRE)
    replica.copy()
    lineage = "SELECT id, _row_id, _last_updated_sequence_number FROM {}"
    assert replica.rows(lineage, replica.table) == replica.rows(lineage, replica.source)

    newest = max(local(replica.warehouse).rglob("v*.metadata.json"), key=lambda file: int(file.name[1:-14]))
    for counter in "next-row-id", "last-sequence-number":
        assert replica.metadata[counter] == json.loads(newest.read_text())[counter]
    replica.promote()
    replica.spark.sql(insert(100).format(t=replica.table))
    ids = [row for (row,) in replica.spark.sql(f"SELECT _row_id FROM {replica.table}").collect()]
    assert len(ids) == len(set(ids))


def test_a_diverged_replica_is_replaced_only_on_request_and_can_be_set_to_an_earlier_version(replica):
    replica.write(CREATE % (MERGE_ON_READ, 2), insert(0))
    replica.copy()
    for start in 500, 600:
        replica.spark.sql(insert(start).format(t=replica.table))
    replica.write(insert(20))
    assert replica.run().reason == "TargetDiverged"
    assert replica.spark.table(replica.table).count() == 60

    replica.copy(onDiverged="Replace")
    assert len([file for file in replica.unreferenced_files() if file.endswith(".parquet")]) == 4, (
        "The other writer's files must be kept."
    )

    assert replica.run(endVersion="v2.metadata.json").result["sourceVersion"] == "v2.metadata.json"
    assert replica.spark.table(replica.table).count() == 20
    replica.copy()
