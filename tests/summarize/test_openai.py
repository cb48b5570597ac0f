import socket

import pytest

from patray.errors import PatrayError, Stopped, UsageError
from patray.summarize.backends import openai
from patray.summarize.pipeline import check
from patray.summarize.service import Service
from patray.summarize.settings import SummarizeSettings

KEY = "sk-test-0123456789abcdef"


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr(openai, "_LONGEST_BACKOFF_S", 0.01)


def test_passing_faults_are_retried(project):
    faults = ["500", "503", "429", "slow_down", "drop", "stall", "garbage"]
    result = project.write(["A valve."] + [f"[[{fault} once]]" for fault in faults]).run(timeout=1)
    project.assert_complete()
    assert len(project.server.requests) >= 1 + 2 * len(faults)
    assert (
        result.spent["dollars"]
        >= project.server.dollars
        > result.spent["dollars"] - result.spent["unconfirmed_dollars"]
    )


def test_retry_after_is_honoured(project):
    project.server.configure(retry_after=1.5)
    project.write(["[[429 once]]", "A valve.", "A pump."]).run(rpm=60)
    first, *later = (request["time"] for request in project.server.requests)
    assert min(later) - first >= 1.5


def test_a_row_fails_alone_and_is_not_bought_again(project):
    faults = ["refuse", "filter", "blocked", "empty", "thinking", "long"]
    result = project.write([f"[[{fault}]]" for fault in faults] + ["A valve."]).run()
    assert result.tables[0]["reasons"] == {"refused": 1, "filtered": 2, "empty reply": 2}
    assert (result.count("done"), result.count("cut_off")) == (2, 1)
    assert project.rows()["US5"]["finish_reason"] == "length"
    assert project.write([*project.texts, "A pump."]).run().spent["requests"] == 1
    assert project.run(retry_failed=True).spent["requests"] == 5


def test_one_text_that_the_service_rejects_does_not_stop_the_rest(project):
    result = project.write([*map(str, range(30)), "[[invalid]]", "A pump."]).run()
    assert (result.count("done"), result.tables[0]["reasons"]) == (31, {"rejected": 1})


def test_a_row_that_the_service_cannot_handle_is_tried_by_the_next_run(project):
    project.write(["A valve.", "[[500]]"])
    assert project.run().tables[0]["reasons"] == {"service error": 1}
    assert project.run().spent["requests"] == 1


@pytest.mark.parametrize("large_first", [True, False])
def test_a_request_over_the_token_limit_fails_until_the_limit_rises(project, large_first):
    project.server.configure(tpm=15_000)
    project.write(["x" * 64_000, "A valve."][:: 1 if large_first else -1])
    assert project.run().tables[0]["reasons"] == {"too large for the token limit": 1}
    project.server.configure(tpm=None)
    assert project.run().count("done") == 2


def test_overlong_input_is_shortened_from_the_end(project):
    project.server.configure(context=1000)
    project.write(["Start " + "word " * 5000, "特許" * 5000]).run()
    assert all(row["truncated"] and 300 < row["input_tokens"] <= 744 for row in project.rows().values())
    assert project.rows()["US0"]["summary"].startswith("Start")


def test_a_run_in_which_nearly_every_row_fails_stops_early(project):
    project.server.configure(latency=(0.05, 0.05))
    with pytest.raises(PatrayError, match=r"patents failed \(empty reply"):
        project.write([f"[[thinking]] {n}" for n in range(1000)]).run()
    assert len(project.server.billed) < 200


@pytest.mark.parametrize(
    ("behaviour", "text", "code", "cause"),
    [
        ({"key": "another"}, "valve", 1, "refused the API key"),
        ({"models": ("other",)}, "valve", 1, "unknown model 'gpt-6-luna'"),
        ({"quota": 3}, "valve", 3, "credit_balance_exhausted"),
        ({}, "[[unsupported]]", 1, "'temperature'"),
    ],
)
def test_a_fatal_error_stops_the_run_and_names_its_cause(
    project, cli, monkeypatch, behaviour, text, code, cause
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    project.write([f"{text} {n}" for n in range(500)]).server.configure(**behaviour)
    outcome = cli(*project.arguments())
    assert (outcome.code, cause in outcome.err.splitlines()[-1]) == (code, True), outcome.err
    assert len(project.server.requests) < 50
    assert len(project.rows()) == len(project.server.billed)
    stored = b"".join(file.read_bytes() for file in project.out.rglob("*") if file.is_file())
    assert KEY not in outcome.err + outcome.out + stored.decode("latin-1")


def test_a_server_that_is_not_there_is_reported(project):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(PatrayError, match="cannot reach") as failure:
            project.write(50).run(base_url=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1")
    assert not isinstance(failure.value, Stopped)


def test_azure_gets_its_deployment_version_and_key(project, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    project.server.configure(key=KEY)
    project.write(2).run(
        base_url=project.server.url.removesuffix("/v1"), api_version="2025-04-01", model="mine"
    )
    request = project.server.requests[-1]
    assert request["path"] == "/openai/deployments/mine/chat/completions?api-version=2025-04-01"
    assert request["headers"]["api-key"] == KEY
    project.assert_complete()


def test_parameters_can_be_added_and_left_out(project, cli):
    assert cli(*project.write(1).arguments("--param", "seed=", "--param", "top_p=0.5")).code == 0
    body = project.server.requests[0]["body"]
    assert ("seed" in body, body["top_p"]) == (False, 0.5)


def test_the_sdks_variable_chooses_the_service(project, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", project.server.url)
    assert Service.of(SummarizeSettings(backend="openai")).url == project.server.url


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "set OPENAI_API_KEY"),
        ({"model": "gpt-3.5-turbo-0125"}, "shut gpt-3.5-turbo-0125 down"),
        ({"model": "mine", "base_url": "https://llm.invalid/v1"}, "--price"),
        ({"model": "mine", "base_url": "https://llm.invalid/v1", "price": "0,0"}, "set OPENAI_API_KEY"),
        ({"base_url": "https://user:secret@llm.invalid/v1"}, "leave out credentials"),
        ({"price": "0.1"}, "such as 0.10,0.50"),
        ({"parameters": {"n": 3}}, "patray sets n"),
    ],
)
def test_the_preflight_names_what_is_wrong(settings, message):
    with pytest.raises(UsageError, match=message) as failure:
        check(SummarizeSettings.parse({"backend": "openai"} | settings))
    assert "secret" not in str(failure.value)
