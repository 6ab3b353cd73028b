"""Runs the Jobs of a sharded task by calling the worker as their pods do."""

import hashlib
import json
import os
import subprocess

from support import product

SHARDS = 3


class Jobs:
    def __init__(self, folder, catalog, table, tasks, targets=None):
        self.folder = folder
        self.catalog = catalog
        self.digest = None
        self.work_order = product.BASIC_WORK_ORDER | {"targets": targets or {}}
        self.work_order |= {"table": {"catalogRef": {"name": "lake"}} | table}
        self.work_order |= {"spec": {"tableRef": {"name": "t"}, "tasks": tasks}}

    def work(self, stage, **env):
        work_order = json.dumps(
            {"formatVersion": 1, "catalog": self.catalog, "work": {"run": self.work_order | {"stage": stage}}}
        )
        (file := self.folder / "order.json").write_text(work_order)
        log = self.folder / "summary.json"
        digest = hashlib.sha256(work_order.encode()).hexdigest()
        command = [product.BINARY, "worker", "--order", file, "--sha256", digest, "--termination-log", log]
        subprocess.run(command, env=os.environ | env, capture_output=True)
        return json.loads(log.read_text())

    def plan(self):
        summary = self.work("plan")
        self.digest = summary.get("shard_plan")
        return summary

    def shard(self, number):
        return self.work({"copy": {"plan": self.digest}}, JOB_COMPLETION_INDEX=str(number))

    def shards(self):
        """Runs every shard, and returns the result of the sharded task in each."""
        summaries = [self.shard(number) for number in range(SHARDS)]
        assert not any("failure" in summary for summary in summaries), summaries
        return [result for summary in summaries for result in summary["tasks"][0].values()]

    def publish(self):
        return self.work({"publish": {"plan": self.digest}})
