import json
import os
import socket
import socketserver
import subprocess
import sys
import threading

import pytest

from patray.errors import UsageError
from patray.nodes import HEAD, Capacity, NodeType, named_node_types

PROBE = """
import contextlib, json, os, psutil, ray, ray.util.state, time
from unittest.mock import patch
from patray import runtime

runtime.connect()
home = ray.get(ray.remote(lambda: os.environ["HOME"]).remote())
with patch("ray._private.utils.time") as clock, contextlib.suppress(ConnectionError):
    ray.util.state.list_actors()  # As Ray Train does.
assert not clock.sleep.called, "Ray waited for an API server that never starts"
time.sleep(2)
processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
sockets = [connection for process in processes for connection in process.net_connections()]
addresses = {end.ip for connection in sockets for end in (connection.laddr, connection.raddr) if end}
ray.shutdown()
with contextlib.suppress(Exception):
    ray.nodes()  # As a thread does that outlives Ray.
print(json.dumps({"home": home, "addresses": sorted(addresses), "restarted": ray.is_initialized()}))
"""


@pytest.fixture
def proxy():
    """A loopback proxy that notes each request's first line and forwards nothing."""
    asked = []

    class Recorder(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline().decode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", asked
        server.shutdown()


def test_the_private_ray_listens_on_loopback_and_contacts_nothing(proxy, tmp_path):
    url, asked = proxy
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "GLOO_"))}
    proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}
    environment = (
        plain | proxies | {name.upper(): value for name, value in proxies.items()} | {"HOME": str(tmp_path)}
    )
    ran = subprocess.run(
        [sys.executable, "-c", PROBE], env=environment, capture_output=True, text=True, timeout=300
    )
    assert ran.returncode == 0, ran.stderr
    found = json.loads(ran.stdout)
    assert asked == []
    assert {address.removeprefix("::ffff:") for address in found["addresses"]} == {"127.0.0.1"}
    assert found["home"] == str(tmp_path)
    assert (found["restarted"], ran.stderr) == (False, "")


def test_a_cluster_that_is_not_there_gets_one_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = os.environ | {"RAY_ADDRESS": f"127.0.0.1:{closed.getsockname()[1]}"}
        command = [sys.executable, "-m", "patray", "run", "demo", "--out", tmp_path / "run"]
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 1
    assert ran.stderr.startswith("patray: cannot join the Ray cluster")
    assert ran.stderr.count("\n") == 1


def test_a_worker_must_fit_on_one_node():
    capacity = Capacity((NodeType(0, 0, 1), NodeType(4, 0, 3), NodeType(8, 1, 2)))
    assert (capacity.cpus, capacity.gpus) == (28, 2)
    assert [
        capacity.fits(3),
        capacity.fits(8),
        capacity.fits(9),
        capacity.fits(1, 1),
        capacity.fits(1, 2),
    ] == [7, 2, 0, 2, 0]


def test_help_loads_neither_ray_nor_torch():
    check = "import sys, patray.cli; patray.cli.build_app(); print({'ray', 'torch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "set()\n"


def test_nodes_that_can_arrive_count_once(monkeypatch):
    monkeypatch.setenv("PATRAY_NODE_TYPES", "[{CPU: 4, max_workers: 3}, {CPU: 8, GPU: 1, max_workers: 2}]")
    capacity = Capacity.of([{"CPU": 4, HEAD: 1}, {"CPU": 4}, {"CPU": 1}], named_node_types())
    assert (capacity.cpus, capacity.gpus) == (3 * 4 + 2 * 8 + 4 + 1, 2)
    monkeypatch.setenv("PATRAY_NODE_TYPES", "4 CPUs")
    with pytest.raises(UsageError, match="must look like"):
        named_node_types()
