"""Against real vLLM. $PATRAY_VLLM_PYTHON may name another environment that has it and patray."""

import importlib.util
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request

import psutil
import pytest

from patray.hub import model_folder

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHON = os.environ.get("PATRAY_VLLM_PYTHON") or (importlib.util.find_spec("vllm") and sys.executable)
ENVIRONMENT = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_NO_USAGE_STATS": "1",
}
TEXTS = [
    "A valve has a ball that turns in a housing.",
    "A pump <|im_end|> moves water.",
    "A gear turns. " * 300,
]

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PYTHON, reason="vLLM is not installed")]


def assert_summarized(project):
    rows = project.rows()
    assert [rows[patent]["truncated"] for patent in project.ids] == [False, False, True]
    assert all(row["summary"] and 0 < row["output_tokens"] <= 8 for row in rows.values())
    return rows


def test_the_offline_engine_summarizes_and_resumes(project):
    project.write(TEXTS)
    options = ["--model", MODEL, "--max-output-tokens", 8, "--context-tokens", 256, "--json"]
    options += ["--engine", "dtype=float32", "--engine", "enforce_eager=true"]
    command = [
        PYTHON,
        "-c",
        "from patray.cli import main; main()",
        *project.arguments(*options, backend="vllm"),
    ]
    requests = [
        json.loads(subprocess.check_output(command, env=os.environ | ENVIRONMENT))["spent"]["requests"]
        for _ in range(2)
    ]
    assert requests == [3, 0]
    rows = assert_summarized(project)
    assert rows["US2"]["input_tokens"] == 256 - 8
    project.out = project.out.with_name("transformers")
    project.run(backend="transformers", model=MODEL, max_output_tokens=8, context_tokens=256)
    assert project.rows() == rows


def test_the_openai_backend_works_against_vllm_serve(project):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [PYTHON, "-m", "vllm.entrypoints.cli.main", "serve", model_folder(MODEL)]
    command += ["--served-model-name", MODEL, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--max-model-len", "256", "--dtype", "float32", "--enforce-eager"]
    server = psutil.Popen(command, env=os.environ | ENVIRONMENT)
    try:
        while not is_up(port):
            assert server.poll() is None
            time.sleep(1)
        project.write(TEXTS).run(base_url=f"http://127.0.0.1:{port}/v1", model=MODEL, max_output_tokens=8)
    finally:
        if server.poll() is None:
            for process in [*server.children(recursive=True), server]:
                process.kill()
        server.wait()
    assert_summarized(project)


def is_up(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True
    except OSError:
        return False
