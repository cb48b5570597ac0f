from pathlib import Path

import yaml
from ray._private.runtime_env.packaging import get_excludes_from_ignore_files
from ray.autoscaler._private.util import validate_config

ROOT = Path(__file__).parents[2]


def test_cluster_yaml_is_valid_elastic_and_closed():
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    validate_config(config)
    workers = [
        node for name, node in config["available_node_types"].items() if name != config["head_node_type"]
    ]
    assert {"GPU" in node["resources"] for node in workers} == {True, False}
    assert all(node["min_workers"] == 0 for node in workers)
    assert all(node["node_config"]["InstanceMarketOptions"]["MarketType"] == "spot" for node in workers)
    assert "security_group" not in config["provider"]
    assert "0.0.0.0" not in str(config)


def test_a_job_uploads_code_but_no_data_or_environments():
    rules = get_excludes_from_ignore_files(ROOT, include_gitignore=True)
    left_out = [".venv/bin/python", "data/ipg.xml", "runs/demo/report.html", "mine/patents.parquet", ".env"]
    assert all(any(rule(ROOT / path) for rule in rules) for path in left_out)
    code = [path for path in (ROOT / "patray").rglob("*.*") if "__pycache__" not in path.parts]
    assert not [path for path in code if any(rule(path) for rule in rules)]
