"""A real Ray cluster on loopback, and patray commands run against it."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
STORE_BYTES = 300_000_000
# `ray start --address` refuses to keep to loopback, so a worker starts as Ray's fake autoscaler starts one.
WORKER = f"""
import signal, sys
from ray._private import node, parameter
ports = dict(min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0)
own = parameter.RayParams(gcs_address=sys.argv[1], num_cpus=1, object_store_memory={STORE_BYTES}, **ports)
node.Node(own, head=False)
print("Ray runtime started")
signal.pause()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, process=None, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline or (process and process.poll() is not None):
            pytest.fail(f"never happened: {process and process.poll() is not None and process.communicate()}")
        time.sleep(0.1)
    return found


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def start(*arguments, env):
    command = [BIN / "patray", *map(str, arguments)]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    out, err = process.communicate(timeout=900)
    assert process.returncode == 0, err
    return json.loads(out)


class Cluster:
    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="ray-"))  # Short, since Ray's socket paths start with it.
        # Without this file, Ray asks cloud metadata services who it is.
        (self.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.port, self.dashboard, self.nodes = free_port(), free_port(), []
        self.env = os.environ | {
            "HOME": str(self.home),
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "RAY_TMPDIR": str(self.home),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "GLOO_SOCKET_IFNAME": "lo",
        }

    def head(self, *options, dashboard=False, **env):
        self.env |= env
        ports = [
            f"--port={self.port}",
            f"--dashboard-port={self.dashboard}",
            f"--include-dashboard={dashboard}",
            "--min-worker-port=0",
            "--max-worker-port=0",
        ]
        start = [BIN / "ray", "start", "--head", "--block", f"--object-store-memory={STORE_BYTES}"]
        self._node([*start, *ports, *options])
        self.env["RAY_ADDRESS"] = f"127.0.0.1:{self.port}"

    def worker(self, wrapper=()):
        return self._node([*wrapper, sys.executable, "-c", WORKER, f"127.0.0.1:{self.port}"])

    def patray(self, *arguments):
        return start(*arguments, "--json", env=self.env)

    def submit(self, *command):
        options = [f"--address=http://127.0.0.1:{self.dashboard}", "--working-dir", "."]
        env = {name: value for name, value in self.env.items() if name != "RAY_ADDRESS"}
        submit = [BIN / "ray", "job", "submit", *options, "--", *map(str, command)]

        def accepted():  # A new head turns jobs away until its agent is up.
            ran = subprocess.run(submit, cwd=ROOT, env=env, capture_output=True, text=True, timeout=900)
            return "No available agent" not in ran.stderr and ran

        return wait_until(accepted)

    def node_running(self, title):
        """The worker node that has a process of this title."""
        for node in self.nodes[1:]:
            with contextlib.suppress(psutil.Error):
                if any(
                    title in " ".join(p.cmdline()) for p in psutil.Process(node.pid).children(recursive=True)
                ):
                    return node
        return None

    def remove(self, node):
        self.nodes.remove(node)
        kill_tree(node)

    def close(self):
        for node in self.nodes:
            kill_tree(node)
        for process in psutil.process_iter(["cmdline"]):  # Nodes that an autoscaler started.
            if str(self.home) in " ".join(process.info["cmdline"] or []):
                with contextlib.suppress(psutil.Error):
                    process.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def _node(self, command):
        log = self.home / f"node-{secrets.token_hex(4)}.log"
        with log.open("w") as file:
            node = subprocess.Popen(
                command, env=self.env | {"PYTHONUNBUFFERED": "1"}, stdout=file, stderr=file
            )
        self.nodes.append(node)
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node
