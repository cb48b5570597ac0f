"""The summarize stage: find what is missing, quote it, buy it, and publish the table."""

import importlib.util
import time
from collections.abc import Sequence
from typing import Any

from patray import runtime
from patray.artifacts import MANIFEST, Location, Place, fingerprint, read_manifest
from patray.corpus.table import Corpus
from patray.errors import PatrayError, Stopped, UsageError
from patray.hub import model_folder, portable_name
from patray.progress import Progress, say
from patray.summarize.blocks import Order, readings
from patray.summarize.jobs import Job
from patray.summarize.limiter import Snapshot, failing
from patray.summarize.plan import Plan
from patray.summarize.pool_pipeline import run_on_ray
from patray.summarize.prompts import Prompt, load_prompt
from patray.summarize.quote import Quote, make_quote, money
from patray.summarize.result import SummarizeResult
from patray.summarize.runs import Run
from patray.summarize.service import Credentials, Service
from patray.summarize.settings import DEFAULT_BUDGET, SummarizeSettings
from patray.summarize.store import FORMAT, KIND, Store, read_records
from patray.summarize.supervise import Runner, run_batches, run_here
from patray.summarize.survey_pipeline import Surveyor

_SMALL_JOBS = {"openai": 2_000, "transformers": 256, "vllm": 0}
"""Requests. So few are not worth starting Ray for."""


def summarize(
    corpus: "Place | Corpus",
    out: Place,
    settings: SummarizeSettings,
    wanted: Sequence[tuple[str, "Place | Prompt"]],
    *,
    dry_run: bool = False,
    limit: int | None = None,
) -> SummarizeResult:
    """Make the summaries that `out` lacks, for each wanted field and prompt, under one budget.

    `limit` keeps to the first patents of the corpus. With nothing missing, no backend, key or model is
    needed. `Stopped` is raised, after everything is saved, if some are still missing at the end.
    """
    if limit is not None and limit < 1:
        raise UsageError("--limit must be at least 1")
    corpus, store = Corpus.open(corpus), Store(Location.output(out))
    jobs = [Job(*pair, settings) for pair in dict.fromkeys((f, load_prompt(prompt)) for f, prompt in wanted)]
    corpus.require(job.field for job in jobs)
    if (store.root / MANIFEST).exists():
        read_manifest(store.root, KIND, FORMAT)
    stamps = [_stamp(corpus, job, limit) for job in jobs]
    entries = store.entries() if store.root.is_dir() else {}
    known = [entries.get(job.table, {}) for job in jobs]
    if not settings.retry_failed and all(map(_is_finished, [store] * len(jobs), jobs, known, stamps)):
        return SummarizeResult(str(store.root), _tables(jobs, [e["counts"] for e in known]), dry_run=dry_run)
    surveyor = Surveyor(corpus, store, jobs, limit)
    if dry_run:
        plans = surveyor.plan()
        tables = _tables(jobs, [plan.counts for plan in plans])
        return SummarizeResult(str(store.root), tables, make_quote(plans, settings), dry_run=True)
    is_new = not all(known) and not any(store.replies(job.log).exists() for job in jobs)
    if is_new and (settings.backend or surveyor.is_large):
        check(settings)  # Some are sure to be missing, so say what is wrong before reading the corpus.
    store.create()
    run = Run(store)
    with run.claim():
        return _summarize(surveyor, run, stamps)


def default_fields(corpus: Corpus) -> list[str]:
    """Those of the paper's three fields that the corpus has."""
    fields = ["abstract", "claims", "description"]
    return [field for field in fields if field in corpus.columns] or fields


def check(settings: SummarizeSettings) -> None:
    """Refuse settings that cannot make a summary. It sends nothing, and loads no weights."""
    if settings.backend is None:
        raise UsageError(
            "summaries are missing, and no backend is named; add --backend openai or openai-batch to send "
            "the text to a hosted service, or vllm or transformers to keep it on your own machines"
        )
    if settings.is_local:
        from patray.summarize.backends.tokens import Chat

        # A cluster's head often has no GPU libraries, and only its workers need them.
        if settings.backend == "vllm" and not runtime.is_cluster() and not importlib.util.find_spec("vllm"):
            raise UsageError("the vllm backend needs vLLM; install it with: pip install vllm")
        Chat(settings.model_name, settings.context_tokens)
        return
    service = Service.of(settings)
    service.price(settings)
    service.credentials()
    if settings.tokenizer:
        model_folder(settings.tokenizer, weights=False)


def _summarize(surveyor: Surveyor, run: Run, stamps: Sequence[str]) -> SummarizeResult:
    store, jobs, settings = surveyor.store, surveyor.jobs, surveyor.jobs[0].settings
    store.work.delete()
    try:
        plans = surveyor.plan(keep=store.work / run.name)
        collecting = settings.backend == "openai-batch" and bool(read_records(store.batches))
        quote, stop = Quote(), None
        buying = collecting or any(len(plan.rows) for plan in plans)
        if buying:
            check(settings)
            quote = make_quote(plans, settings)
        if settings.budget is None and quote.dollars > DEFAULT_BUDGET:
            raise Stopped(
                f"nothing was sent, as the quote is over the default budget of {money(DEFAULT_BUDGET)}: "
                f"{quote}; allow it with --budget, or try a few patents with --limit"
            )
        for job, plan in zip(jobs, plans, strict=True):
            _write_entry(store, job, plan.counts, run=run.name)
        if buying:
            say(f"To summarize: {quote}")
            stop = _buy(surveyor, run, plans, quote)
        counts = surveyor.publish(store.work / run.name)
    finally:
        store.work.delete()
    for job, stamp, count in zip(jobs, stamps, counts, strict=True):
        _write_entry(store, job, count, stamp=stamp, files=_files(store, job))
    result = SummarizeResult(str(store.root), _tables(jobs, counts), quote, run.spent, run.seconds)
    done, failed, left = (result.count(name) for name in ("done", "failed", "left"))
    if stop and (left or not isinstance(stop, Stopped)):
        raise type(stop)(f"{stop} ({done:,} done, {left:,} left)" if done else str(stop))
    if left and read_records(store.batches):
        raise Stopped(f"{left:,} summaries wait in the Batch API; collect them with --backend openai-batch")
    if left:
        raise Stopped(f"{left:,} summaries are still missing; run the same command again")
    if failed > 1 and not done:
        raise failing(failed, failed, ", ".join(dict.fromkeys(r for c in counts for r in c["reasons"])))
    return result


def _buy(surveyor: Surveyor, run: Run, plans: Sequence[Plan], quote: Quote) -> PatrayError | None:
    store, jobs, settings = surveyor.store, surveyor.jobs, surveyor.jobs[0].settings
    for job in jobs:
        (store.replies(job.log) / "request.json").write_json({"field": job.field, **job.request})
    # Among rows that have failed before, many failures are no sign of a wrong setting.
    watch_failures = 2 * sum(plan.retries for plan in plans) < quote.requests
    order = Order(
        store, jobs, _portable(settings), run.name, readings(plans, surveyor.pieces), watch_failures
    )
    credentials = Credentials() if settings.is_local else Service.of(settings).credentials()
    runner: Runner = run_here
    if settings.backend == "openai-batch":
        runner = run_batches
    elif quote.requests > _SMALL_JOBS[str(settings.backend)] or settings.workers or runtime.is_cluster():
        surveyor.connect()
        runner = run_on_ray
    started = time.monotonic()
    bar = Progress("Summarizing", sum(len(plan.rows) for plan in plans))

    def watch(snapshot: Snapshot) -> None:
        run.spent, run.seconds = snapshot.tallies, time.monotonic() - started
        done, failed, dollars = (
            sum(tally[name] for tally in run.spent.values()) for name in ("requests", "failed", "dollars")
        )
        notes = {
            f"{money(dollars)} of {money(settings.spending_cap)} spent": quote.dollars or dollars,
            f"{failed:,} failed": failed,
            f"limited by {snapshot.binding}": snapshot.binding,
        }
        bar.update(done, ", ".join(note for note, shown in notes.items() if shown))

    try:
        with bar:
            if stop := runner(order, credentials, watch):
                raise stop
    except PatrayError as error:
        return error
    return None


def _portable(settings: SummarizeSettings) -> SummarizeSettings:
    """Workers have another directory and environment, and must not choose a service from theirs."""
    if settings.is_local:
        return settings.replace(model=portable_name(settings.model_name))
    tokenizer = settings.tokenizer and portable_name(settings.tokenizer)
    return settings.replace(base_url=Service.of(settings).url, tokenizer=tokenizer)


def _stamp(corpus: Corpus, job: Job, limit: int | None) -> str:
    cut = (job.counter, job.settings.context_tokens)
    return fingerprint(corpus.fingerprint, min(limit or corpus.rows, corpus.rows), job.log, cut)


def _files(store: Store, job: Job) -> str:
    return fingerprint([(number, info.size) for number, info in store.parts(job.table).items()])


def _is_finished(store: Store, job: Job, entry: dict[str, Any], stamp: str) -> bool:
    """Whether the last run did just this to the end, so that not even the corpus has to be read."""
    if entry.get("stamp") != stamp or entry["files"] != _files(store, job):
        return False
    counts = entry["counts"]
    retrying = counts["to_retry"] and job.settings.backend
    return not (
        counts["left"] or retrying or (counts["failed"] and not counts["done"]) or store.batches.list()
    )


def _write_entry(store: Store, job: Job, counts: dict[str, Any], **more: str) -> None:
    store.entry(job.table).write_json(_names(job) | {"prompt_text": job.prompt.text, "counts": counts} | more)


def _names(job: Job) -> dict[str, Any]:
    return {"field": job.field, "prompt": job.prompt.name, "model": job.model}


def _tables(jobs: Sequence[Job], counts: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return [_names(job) | count for job, count in zip(jobs, counts, strict=True)]
