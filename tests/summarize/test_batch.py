import pytest

from patray.errors import PatrayError, Stopped
from patray.summarize.backends import batch
from patray.summarize.backends.batch_files import BatchFiles


def run(project, **settings):
    return project.run(backend="openai-batch", **settings)


def assert_bought_once_and_tidy(project):
    project.assert_complete()
    assert len(project.server.billed) == len(project.texts)
    assert not project.server.batches.files
    assert not list(project.out.glob("_batches/*"))


def test_a_batch_costs_half_and_serves_the_other_backend_too(project):
    full = project.write(30).run(dry_run=True).quote.dollars
    result = run(project)
    assert result.quote.dollars == pytest.approx(full / 2)
    assert result.spent["dollars"] == pytest.approx(project.server.dollars)
    project.write(project.texts[::-1], project.ids[::-1]).run()
    assert_bought_once_and_tidy(project)


@pytest.mark.parametrize(("limit", "size", "measure"), [("MAX_REQUESTS", 7, 0), ("MAX_BYTES", 4000, 1)])
def test_files_are_split_by_count_and_size(project, monkeypatch, limit, size, measure):
    monkeypatch.setattr(batch, limit, size)
    run(project.write(30))
    assert size * 0.8 < max(upload[measure] for upload in project.server.batches.uploads) <= size
    assert_bought_once_and_tidy(project)


@pytest.mark.parametrize("known", [True, False])
def test_the_queue_limit_is_kept_or_learned(project, known):
    project.server.configure(queue_tokens=500)
    run(project.write(30), queue_tokens=500 if known else None)
    assert sum(b["status"] == "failed" for b in project.server.batches.batches.values()) == (not known)
    assert_bought_once_and_tidy(project)


def test_what_an_expired_batch_left_is_resubmitted(project):
    project.server.configure(expiring_batches=2)
    run(project.write(20))
    assert [lines for lines, _ in project.server.batches.uploads] == [20, 10, 5]
    assert_bought_once_and_tidy(project)


def test_rows_are_sorted_as_direct_replies_are(project):
    project.server.configure(context=1000)
    result = run(project.write(["[[500 once]]", "[[refuse]]", "[[blocked]]", "word " * 5000]))
    assert result.tables[0]["reasons"] == {"refused": 1, "filtered": 1}
    assert {patent: row["truncated"] for patent, row in project.rows().items()} == {"US0": False, "US3": True}


def test_a_lost_answer_does_not_make_a_second_batch(project):
    project.server.batches.lose_next_creation = True
    run(project.write(5))
    assert len(project.server.batches.batches) == 1
    assert_bought_once_and_tidy(project)


@pytest.mark.parametrize("dies_at", ["recording the batch", "creating it", "polling", "deleting"])
def test_a_restart_finds_what_was_submitted(project, monkeypatch, dies_at):
    save = BatchFiles._save

    def die(*_, **__):
        raise RuntimeError("killed")

    with monkeypatch.context() as patch:
        if dies_at == "recording the batch":
            patch.setattr(BatchFiles, "_save", lambda files, job: die() if job.batch else save(files, job))
        elif dies_at == "creating it":
            patch.setattr("openai.resources.batches.AsyncBatches.create", die)
        else:
            patch.setattr(BatchFiles, "finished" if dies_at == "polling" else "_delete", die)
        with pytest.raises((PatrayError, RuntimeError), match="killed"):
            run(project.write(10))
    if dies_at == "polling":
        assert run(project, dry_run=True).quote.requests == 0
        with pytest.raises(Stopped, match="wait in the Batch API"):
            project.run()
    run(project)
    assert len(project.server.batches.batches) == 1
    assert_bought_once_and_tidy(project)


def test_the_budget_holds(project):
    with pytest.raises(Stopped, match="budget"):
        run(project.write([f"{n} " + "word " * 60 for n in range(400)]), budget=0.003, max_output_tokens=100)
    assert 0.0027 <= project.server.dollars <= 0.003
    assert len(project.rows()) == len(project.server.billed)


def test_an_unknown_model_stops_the_run_and_leaves_no_file(project):
    project.server.configure(models=("other",))
    with pytest.raises(PatrayError, match="model_not_found"):
        run(project.write(5))
    assert not project.server.batches.files


def test_azure_batches_work(project):
    run(project.write(5), base_url=project.server.url.removesuffix("/v1"), api_version="2025-04-01")
    assert [b["endpoint"] for b in project.server.batches.batches.values()] == ["/chat/completions"]
    assert_bought_once_and_tidy(project)
