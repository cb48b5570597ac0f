import threading
import time

import psutil
import pytest
import torch

from patray import runtime
from patray.classify.encoder.pipeline import Crew, train_encoder
from patray.errors import UsageError
from tests import samples
from tests.encoder.test_tuning import train, weights


def train_workers():
    return [p for p in psutil.Process().children(recursive=True) if "RayTrainWorker" in " ".join(p.cmdline())]


def test_two_workers_give_the_weights_of_one_although_one_is_killed(cluster, plan, tmp_path):
    still = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    # Batches of 5 leave a worker with nothing now and then, and no split divides evenly.
    rows = [row for number, row in enumerate(samples.patents(200)) if number not in (0, 6, 8)]
    settings = {"name": str(samples.write_encoder(tmp_path / "encoder", **still)), "dropout": 0, "epochs": 4}
    settings |= {
        "batch_size": 5,
        "learning_rate": 1e-4,
        "source": samples.write_corpus(tmp_path / "c.parquet", rows),
    }
    one, two = train(plan("one", **settings)), plan("two", **settings)
    listening = set()

    def kill_a_worker():
        while two.unfinished() and not (two.run_folder(0) / "checkpoint.safetensors").exists():
            time.sleep(0.02)
        workers = train_workers()
        listening.update(c.laddr.ip for w in workers for c in w.net_connections() if c.status == "LISTEN")
        workers[-1].kill()

    threading.Thread(target=kill_a_worker, daemon=True).start()
    train_encoder(two, workers=2)

    assert two.result(0)["workers"] == 2
    assert two.result(0)["resumed_after"] >= 1
    torch.testing.assert_close(weights(two), weights(one), rtol=0, atol=2e-5)
    assert two.result(0)["test"] == one.result(0)["test"]
    scored = (two.run_folder(0) / "test.parquet").read_table()["id"].to_pylist()
    assert scored == [row["id"] for row in rows if row["split"] == "test"]
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}


def test_more_workers_than_can_ever_run_is_refused(cluster):
    with pytest.raises(UsageError, match="there is room for"):
        Crew.size(workers=runtime.capacity().cpus + 1)
