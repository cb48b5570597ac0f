"""A real Ray cluster on loopback, made with `ray start`, and patray commands run against it."""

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
        ]
        self._node(["--head", *ports, *options])
        self.env["RAY_ADDRESS"] = f"127.0.0.1:{self.port}"

    def worker(self, cpus=1, wrapper=()):
        return self._node([f"--address=127.0.0.1:{self.port}", f"--num-cpus={cpus}"], wrapper)

    def patray(self, *arguments):
        return start(*arguments, "--json", env=self.env)

    def submit(self, *command):
        options = [f"--address=http://127.0.0.1:{self.dashboard}", "--working-dir", "."]
        env = {name: value for name, value in self.env.items() if name != "RAY_ADDRESS"}
        submit = [BIN / "ray", "job", "submit", *options, "--", *map(str, command)]
        return subprocess.run(submit, cwd=ROOT, env=env, capture_output=True, text=True, timeout=900)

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

    def _node(self, options, wrapper=()):
        log = self.home / f"node-{secrets.token_hex(4)}.log"
        sizes = ["--object-store-memory=300000000", "--min-worker-port=0", "--max-worker-port=0"]
        command = [*wrapper, BIN / "ray", "start", "--block", *sizes, *options]
        with log.open("w") as file:
            node = subprocess.Popen(
                command, env=self.env | {"PYTHONUNBUFFERED": "1"}, stdout=file, stderr=file
            )
        self.nodes.append(node)
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node
