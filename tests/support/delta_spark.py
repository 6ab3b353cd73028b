"""A Delta table as Spark writes and reads it."""


class InSpark:
    def __init__(self, spark, table):
        self.spark = spark
        self.name = f"delta.`{table.root}`"

    def sql(self, statement):
        return self.spark.sql(statement.replace("$t", self.name)).collect()

    def create(self, properties):
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in ({"owner-team": "x"} | properties).items())
        rows = "SELECT /*+ COALESCE(1) */ id, concat('a:', id % 2) k FROM range(10)"
        self.sql(f"CREATE TABLE $t USING delta PARTITIONED BY (k) TBLPROPERTIES ({pairs}) AS {rows}")
        return self

    def rows(self, version=None, columns="*"):
        # Spark's cached log would hide missing files, so the cache is cleared first.
        self.spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
        as_of = "" if version is None else f"VERSION AS OF {version}"
        return sorted(map(tuple, self.sql(f"SELECT {columns} FROM $t {as_of}")))

    def row_ids(self):
        return dict(self.rows(columns="id, _metadata.row_id"))

    def changes(self):
        return sorted(
            map(tuple, self.sql(f"SELECT id, _change_type, _commit_version FROM table_changes('{self.name}', 0)"))
        )
