import json
import urllib.request

import pytest

pytestmark = pytest.mark.slow
KEY = "sk-never-in-metadata"


def test_every_job_runs_on_a_real_head_and_its_results_outlive_it(
    nodes, corpus, recipe, server, tiny_encoder, tmp_path
):
    storage = tmp_path / "storage"
    server.configure(key=KEY)
    nodes.head("--num-cpus=2", dashboard=True, PATRAY_STORAGE=str(storage), OPENAI_API_KEY=KEY)
    hosted = ["--backend", "openai", "--base-url", server.url, "--field", "claims"]
    encoder = [
        "--encoder",
        tiny_encoder,
        "--epochs",
        "1",
        "--input",
        "claims:summary",
        "--summaries",
        "summaries",
    ]
    for job, *arguments in [
        ["prepare", corpus, "--out", "corpus"],
        ["summarize", "corpus", "--out", "summaries", *hosted],
        ["train", "corpus", "--out", "model", "--method", "encoder", *encoder],
        ["sweep", recipe, "--corpus", "corpus", "--out", "run", "--set", "data.summaries=summaries"],
        ["report", "run"],
        ["prepare"],
    ]:
        ran = nodes.submit("python", f"jobs/{job}.py", *arguments)
        assert (ran.returncode, "succeeded" in ran.stdout) == (0, True), ran.stdout + ran.stderr
        assert "━" not in ran.stdout
    assert "running the recipe 'demo' as far as its prepare stage" in ran.stdout
    assert {path.name for path in storage.iterdir()} == {"corpus", "summaries", "model", "run", "runs"}
    assert (storage / "run/report.html").exists()
    assert len(server.billed) == 200

    failed = nodes.submit("python", "jobs/report.py", "nowhere")
    assert (failed.returncode, "exit code 2" in failed.stdout) == (1, True), failed.stdout
    uploads = list(nodes.home.glob("ray/session_latest/runtime_resources/working_dir_files/*/"))
    assert uploads
    assert not any((upload / ".venv").exists() for upload in uploads)
    token = {"Authorization": f"Bearer {nodes.env['RAY_AUTH_TOKEN']}"}
    request = urllib.request.Request(f"http://127.0.0.1:{nodes.dashboard}/api/jobs/", headers=token)
    with urllib.request.urlopen(request) as answer:
        jobs = json.load(answer)
    assert len(jobs) >= 7
    assert KEY not in json.dumps(jobs)
