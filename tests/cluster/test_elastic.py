import json
import os

import pyarrow.parquet as pq
import pytest
import yaml

from patray.experiment.record import Record
from tests.cluster.harness import finish, wait_until

pytestmark = pytest.mark.slow
# Ray's default is to wait about a minute before it gives a node up.
IMPATIENT = {"RAY_health_check_period_ms": "1000", "RAY_health_check_failure_threshold": "4"}


def checkpoints(folder):
    return list(folder.rglob("checkpoint.safetensors"))


def test_losing_a_node_in_each_stage_loses_and_doubles_nothing(
    nodes, corpus, recipe, server, tiny_encoder, tmp_path
):
    nodes.head("--num-cpus=0", **IMPATIENT)
    nodes.worker()
    nodes.worker()
    ids = pq.read_table(corpus)["id"].to_pylist()

    server.configure(rpm=600, latency=(0.1, 0.2))
    hosted = ["--backend", "openai", "--base-url", server.url, "--field", "claims", "--workers", "2"]
    running = nodes.patray("summarize", corpus, "--out", tmp_path / "summaries", *hosted)
    wait_until(lambda: len(server.billed) > 60, running)
    nodes.remove(wait_until(lambda: nodes.node_running("ray::MapWorker"), running))
    nodes.worker()
    assert finish(running)["done"] == 200
    assert sorted(pq.read_table(tmp_path / "summaries")["id"].to_pylist()) == ids
    assert len(server.billed) < 230

    encoder = ["--method", "encoder", "--encoder", tiny_encoder, "--epochs", "12", "--batch-size", "4"]
    running = nodes.patray("train", corpus, "--out", tmp_path / "model", *encoder, "--workers", "2")
    wait_until(lambda: checkpoints(tmp_path / "model"), running)
    nodes.remove(nodes.node_running("RayTrainWorker"))
    nodes.worker()  # Until it joins, the work waits.
    finish(running)
    result = json.loads(next((tmp_path / "model").rglob("result.json")).read_text())
    assert (result["resumed_after"] > 0, len(result["losses"])) == (True, 12)

    running = nodes.patray(
        "run", recipe, "--out", tmp_path / "run", "--set", f"data.summaries={tmp_path}/summaries"
    )
    wait_until(lambda: len(checkpoints(tmp_path / "run")) == 2, running)
    nodes.remove(nodes.nodes[-1])
    assert finish(running)["failures"] == {}
    conditions = Record.open(tmp_path / "run").conditions.values()
    assert [len(condition.results) for condition in conditions] == [2, 2, 1]
    assert any(result.get("resumed_after") for condition in conditions for result in condition.results)
    assert {pq.read_metadata(file).num_rows for file in (tmp_path / "run").rglob("test.parquet")} == {40}


def test_the_autoscaler_starts_workers_from_zero(nodes, corpus, recipe, tiny_encoder, tmp_path):
    head_id = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
    provider = {
        # By its module, since the defaults of the type `fake_multinode` are missing from Ray's wheel.
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "gcs_address": f"127.0.0.1:{nodes.port}",
        "head_node_id": head_id,
        "launch_multiple": True,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    }
    config = {"cluster_name": "fake", "max_workers": 2, "provider": provider, "auth": {}}
    config |= {"head_node_type": "ray.head.default", "idle_timeout_minutes": 1}
    steps = ["initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"]
    config |= {f"{step}_commands": [] for step in steps} | {"file_mounts": {}, "cluster_synced_files": []}
    config["available_node_types"] = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "cpu": {
            "resources": {"CPU": 1, "object_store_memory": 3 * 10**8},
            "node_config": {},
            "max_workers": 2,
        },
    }
    (tmp_path / "fake.yaml").write_text(yaml.safe_dump(config))
    fake = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_enable_autoscaler_v2": "1"}
    identity = {"RAY_CLOUD_INSTANCE_ID": head_id, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": head_id}
    nodes.head("--num-cpus=0", f"--autoscaling-config={tmp_path}/fake.yaml", **fake, **identity)

    result = finish(nodes.patray("run", recipe, "--out", tmp_path / "run", "--set", "encoder.epochs=1"))
    assert (result["summaries"]["done"], result["trained"], result["failures"]) == (200, 5, {})

    encoder = ["--method", "encoder", "--encoder", tiny_encoder, "--workers", "3"]
    refused = nodes.patray("train", corpus, "--out", tmp_path / "model", *encoder)
    assert "there is room for 2" in refused.communicate(timeout=300)[1]
    assert refused.returncode == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a node a disk of its own needs root")
def test_storage_that_a_node_cannot_see_is_refused_before_any_work(nodes, recipe, server, tmp_path):
    (tmp_path / "private").mkdir()
    nodes.head("--num-cpus=0")
    nodes.worker(
        wrapper=[
            "unshare",
            "--mount",
            "sh",
            "-c",
            f'mount -t tmpfs none {tmp_path}/private && exec "$@"',
            "-",
        ]
    )
    refused = nodes.patray("run", recipe, "--out", tmp_path / "private")
    assert "use storage that all nodes share" in refused.communicate(timeout=300)[1]
    assert (refused.returncode, len(server.requests)) == (2, 0)
