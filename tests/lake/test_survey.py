"""Runs surveys by calling the worker as its pod does. A survey must fit in its log, and the next one continues it."""

import gzip
import hashlib
import json
import subprocess

from support import product

KUBELET_LOG_BYTES = 10 << 20


def survey(folder, catalog, targets, cursors, resume_at):
    """Runs a survey, and returns the claims that it reports, its `claimsEnd` line, and its whole log."""
    work = {"survey": {"targets": targets, "claims": {"cursors": cursors, "resumeAt": resume_at}, "measured": []}}
    work_order = json.dumps({"formatVersion": 1, "catalog": catalog, "work": work}).encode()
    (file := folder / "order.json.gz").write_bytes(gzip.compress(work_order))
    digest = hashlib.sha256(work_order).hexdigest()
    command = [product.BINARY, "worker", "--order", file, "--sha256", digest, "--termination-log", folder / "summary"]
    log = subprocess.run(command, capture_output=True, check=True).stdout
    lines = [json.loads(line) for line in log.splitlines()]
    claims = [claim for line in lines if "claim" in line for claim in line["claim"].values()]
    (end,) = (line["claimsEnd"] for line in lines if "claimsEnd" in line)
    assert sum("table" in line for line in lines) == len(targets)
    return claims, end, log


def test_a_survey_that_fills_its_log_keeps_its_results_and_the_next_one_continues(lake):
    lake.create()
    names = [f"{'d' * 200}.{'t' * 200}{number}" for number in range(9_000)]
    targets = [
        {"table": {"name": f"t{number}"}, "spec": {"catalogRef": {"name": "lake"}, "identifier": name}}
        for number, name in enumerate(names)
    ]
    catalog = {"filesystem": {"warehouse": str(lake.folder / "warehouse")}}
    cursors = {}
    resume_at = None
    claimed = []
    surveys = 0
    while surveys == 0 or resume_at:
        claims, end, log = survey(lake.folder, catalog, targets, cursors, resume_at)
        assert claims and len(log) + 46 * log.count(b"\n") < KUBELET_LOG_BYTES
        cursors |= {claim["key"]: claim.get("cursor", "") for claim in claims}
        claimed += [claim["name"] for claim in claims]
        resume_at = end["resumeAt"]
        surveys += 1
    assert surveys > 1 and sorted(claimed) == sorted(names)


def test_a_survey_reports_only_changed_and_dropped_tables(lake):
    lake.create("same")
    lake.create("dropped")
    claims, _, _ = survey(lake.folder, lake.spec, [], {}, None)
    keys = {claim["name"]: claim["key"] for claim in claims}
    lake.catalog.drop_table("db.dropped")
    lake.create("new")

    claims, end, _ = survey(lake.folder, lake.spec, [], {claim["key"]: claim["cursor"] for claim in claims}, None)

    assert [claim["name"] for claim in claims] == ["db.new"]
    assert (end["tables"], end["unlisted"], end["resumeAt"]) == (2, [keys["db.dropped"]], None)
