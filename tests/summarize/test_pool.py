"""The actor pool on real Ray, with its processes killed."""

import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pyarrow.parquet as pq
import pytest

from patray.errors import Stopped, UsageError
from patray.nodes import Capacity, NodeType
from patray.summarize import survey_pipeline
from patray.summarize.pool_size import size_pool
from patray.summarize.settings import SummarizeSettings

KEY = "sk-test-0123456789abcdef"


def wait_for_bills(server, count, is_running):
    while len(server.billed) < count:
        assert is_running()
        time.sleep(0.02)


def kill_actor(title):
    """One actor of the Ray that this process started."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if title in " ".join(process.cmdline()[:1]):
                process.kill()
                return time.time()
    raise AssertionError(f"no {title} is running")


def assert_bought_again_only_near(server, kills):
    """In flight at a kill, or answered in the two seconds before it."""
    times = Counter(entry["tag"] for entry in server.billed)
    for entry in server.billed:
        times[entry["tag"]] -= 1
        if times[entry["tag"]]:
            assert any(-0.5 < kill - entry["time"] < 2 + server.behaviour.latency[1] for kill in kills)


def test_workers_share_one_limit_and_survive_kills(project, cluster, monkeypatch):
    import ray

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(survey_pipeline, "_SMALL_ROWS", 0)
    server = project.write(700).server
    server.configure(latency=(0.1, 0.1), key=KEY)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(project.run, workers=2, rpm=3000)
        wait_for_bills(server, 200, lambda: not running.done())
        kills = [kill_actor("ray::MapWorker")]
        metadata = [
            ray.get_runtime_context().runtime_env,
            ray._private.state.jobs(),
            ray._private.state.actors(),
        ]
        assert running.result().count("done") == 700
    assert KEY not in str(metadata)
    assert server.billed[-1]["time"] - server.billed[0]["time"] > 700 / 50
    project.assert_complete()
    assert_bought_again_only_near(server, kills)


def test_losing_the_limiter_stops_the_run_with_its_replies_saved(project, cluster):
    server = project.write(300).server
    server.configure(latency=(0.1, 0.1))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(project.run, workers=1, rpm=3000)
        wait_for_bills(server, 50, lambda: not running.done())
        kill_actor("ray::Limiter")
        with pytest.raises(Stopped, match="limiter"):
            running.result()
    assert len(project.rows()) == len(server.billed) < 300
    project.run()
    project.assert_complete()
    assert len(server.billed) == 300


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_driver_that_is_killed_or_interrupted_resumes(project, how):
    server = project.write(400).server
    server.configure(latency=(0.1, 0.1))
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    start = "import signal; signal.signal(2, signal.default_int_handler); from patray.cli import main; main()"
    with subprocess.Popen([sys.executable, "-c", start, *project.arguments("--rpm", 3000)]) as driver:
        wait_for_bills(server, 170 if how == signal.SIGKILL else 30, lambda: driver.poll() is None)
        driver.send_signal(how)
        kills = [time.time()] if how == signal.SIGKILL else []
    assert driver.returncode == (-signal.SIGKILL if kills else 3)
    assert pq.read_table(project.out).num_rows == (0 if kills else len(server.billed))
    project.run()
    project.assert_complete()
    assert_bought_again_only_near(server, kills)


def test_a_gpu_that_no_node_has_is_refused(project, cluster, monkeypatch):
    monkeypatch.setattr("patray.summarize.pipeline.check", lambda settings: None)
    monkeypatch.setattr("patray.summarize.pool_size._vllm_runs_on_cpu", lambda: False)
    with pytest.raises(UsageError, match="64 GPU"):
        project.write(1).run(backend="vllm", tensor_parallel=64)


def test_the_pool_has_an_engine_for_each_group_of_gpus_that_can_arrive():
    offer = Capacity((NodeType(0, 0, 1), NodeType(48, 4, 3)))
    pool = size_pool(SummarizeSettings(backend="vllm", tensor_parallel=2), 10**6, offer, {})
    assert (pool.first, pool.most, pool.gpus) == (1, 6, 2)


@pytest.mark.parametrize("backend", ["openai", "transformers"])
@pytest.mark.parametrize(("cpus", "workers"), [(1, None), (2, 4), (2, 64), (96, None)])
def test_the_pool_leaves_cpu_for_reading(backend, cpus, workers):
    settings = SummarizeSettings(backend=backend, workers=workers)
    pool = size_pool(settings, 10**6, Capacity((NodeType(cpus, 0, 1),)), {"CPU": cpus})
    assert 0 < pool.cpus * pool.most <= cpus / 2
