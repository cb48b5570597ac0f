import json
import os
import shutil
import subprocess
import urllib.request

import pyarrow.parquet as pq
import pytest

from patray.artifacts import Location
from tests.cluster.harness import finish, free_port, kill_tree, start, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The URI of a bucket on a real S3 server, on loopback."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on PATH; conda-forge has it as seaweedfs")
    identity = {
        "name": "t",
        "credentials": [{"accessKey": "k", "secretKey": "s"}],
        "actions": ["Admin", "Read", "Write"],
    }
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (tmp_path / "weed").mkdir()
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    options = [f"-{name}={port}" for name, port in ports.items()]
    options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=100", "-volume.max=50"]
    command = ["weed", "server", "-s3", f"-s3.config={tmp_path}/s3.json", f"-dir={tmp_path}/weed", *options]
    with (tmp_path / "weed.log").open("w") as log:
        weed = subprocess.Popen([*command, "-master.telemetry=false"], stdout=log, stderr=log, cwd=tmp_path)
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def is_up():
        try:
            return urllib.request.urlopen(f"{endpoint}/status").status == 200
        except OSError:
            return False

    try:
        wait_until(is_up, weed)
        for name, value in {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "k", "SECRET_ACCESS_KEY": "s"}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        query = f"?region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{ports['s3.port']}"
        Location.of(f"s3://patents{query}&allow_bucket_creation=true").fs.create_dir("patents")
        yield lambda path: f"s3://patents/{path}{query}"
    finally:
        kill_tree(weed)


def test_every_stage_uses_object_storage_and_resumes_after_kills(bucket, corpus, recipe, server, cli):
    Location.of(corpus).copy_folder(Location.of(bucket("raw")))
    assert cli("prepare", bucket("raw"), "--out", bucket("corpus")).code == 0
    command = [
        "run",
        recipe,
        "--corpus",
        bucket("corpus"),
        "--out",
        bucket("run"),
        "--workers",
        "1",
        "--json",
    ]
    run = Location.of(bucket("run"))

    server.configure(rpm=1200)
    running = start(*command, env=os.environ)
    wait_until(lambda: len(server.billed) > 100, running)
    kill_tree(running)
    running = start(*command, env=os.environ)
    wait_until(
        lambda: any("checkpoint" in info.path for info in (run / "trials").list(recursive=True)), running
    )
    assert cli("status", bucket("run"), "--json").json["trainings"]["left"] > 0
    kill_tree(running)
    result = finish(start(*command, env=os.environ))

    assert result["failures"] == {}
    assert 200 <= len(server.billed) <= 200 + 3 * 20
    summaries = pq.read_table((run / "summaries").path, filesystem=run.fs)
    assert sorted(summaries["id"].to_pylist()) == pq.read_table(corpus)["id"].to_pylist()
    results = [
        run.at(info.path).read_json()
        for info in (run / "trials").list(True)
        if info.base_name == "result.json"
    ]
    assert any(found.get("resumed_after") for found in results)
    assert b"What did summaries buy?" in (run / "report.html").read_bytes()

    assert cli("train", bucket("corpus"), "--out", bucket("linear"), "--method", "linear").code == 0
    hosted = ["--backend", "openai", "--base-url", server.url]
    for model in ("run/models/subclass-cpc", "linear"):
        outcome = cli(
            "predict", bucket(model), bucket("corpus"), "--out", bucket(f"{model}.parquet"), *hosted
        )
        assert outcome.code == 0, outcome.err
    assert (
        cli("evaluate", bucket("linear.parquet"), "--truth", bucket("corpus"), "--json").json["micro_hF1"]
        > 0.8
    )
