"""The files and batches of the fake OpenAI server."""

import json
import random
import time
from itertools import count

from aiohttp import web


def error(status, code, message, kind="invalid_request_error"):
    return status, {"error": {"message": message, "type": kind, "param": None, "code": code}}


class Batches:
    def __init__(self, server):
        self.server = server
        self.files, self.batches = {}, {}
        self.uploads = []
        """The lines and bytes of every input file."""
        self.lose_next_creation = False
        """Create the next batch, but drop the connection before saying so."""
        self._queued = {}
        self._numbers = count(1)

    def routes(self, prefix):
        return [
            web.post(f"{prefix}/files", self._upload),
            web.get(f"{prefix}/files", self._list_files),
            web.get(f"{prefix}/files/{{id}}/content", self._download),
            web.delete(f"{prefix}/files/{{id}}", self._delete),
            web.post(f"{prefix}/batches", self._create),
            web.get(f"{prefix}/batches", self._list_batches),
            web.get(f"{prefix}/batches/{{id}}", self._retrieve),
        ]

    def _store(self, name, content):
        identifier = f"file-{next(self._numbers)}"
        self.files[identifier] = {"id": identifier, "filename": name, "content": content}
        return identifier

    async def _upload(self, request):
        upload = (await request.post())["file"]
        content = upload.file.read()
        self.uploads.append((content.count(b"\n"), len(content)))
        return web.json_response({"id": self._store(upload.filename, content), "status": "processed"})

    async def _list_files(self, request):
        return _page(request, [{"id": f["id"], "filename": f["filename"]} for f in self.files.values()])

    async def _download(self, request):
        file = self.files.get(request.match_info["id"])
        return web.Response(body=file["content"]) if file else _missing()

    async def _delete(self, request):
        file = self.files.pop(request.match_info["id"], None)
        return web.json_response({"id": file["id"], "deleted": True}) if file else _missing()

    async def _create(self, request):
        batch = await request.json() | {"id": f"batch-{next(self._numbers)}", "created_at": time.time()}
        lines = [json.loads(line) for line in self.files[batch["input_file_id"]]["content"].splitlines()]
        assert len({line["custom_id"] for line in lines}) == len(lines)
        assert all(line["url"] == batch["endpoint"] for line in lines)
        tokens = sum(len(message["content"]) for line in lines for message in line["body"]["messages"]) // 4
        rules = self.server.behaviour
        self.batches[batch["id"]] = batch | {"status": "in_progress"}
        if tokens + sum(queued for _, queued in self._queued.values()) > rules.queue_tokens:
            message = f"Enqueued token limit reached. Limit: {rules.queue_tokens:,} enqueued tokens."
            self._fail(batch, "token_limit_exceeded", message)
        elif rules.models and lines[0]["body"]["model"] not in rules.models:
            self._fail(batch, "model_not_found", "The model is not supported by the Batch API.")
        else:
            self._queued[batch["id"]] = lines, tokens
        if self.lose_next_creation:
            self.lose_next_creation = False
            request.transport.abort()
        return web.json_response(batch | {"status": "validating"})

    def _fail(self, batch, code, message):
        self.batches[batch["id"]] |= {
            "status": "failed",
            "errors": {"data": [{"code": code, "message": message}]},
        }

    async def _list_batches(self, request):
        return _page(request, list(reversed(self.batches.values())))

    async def _retrieve(self, request):
        batch = self.batches.get(request.match_info["id"])
        if batch is None:
            return _missing()
        if (
            batch["id"] in self._queued
            and time.time() - batch["created_at"] >= self.server.behaviour.batch_seconds
        ):
            self._finish(batch, self._queued.pop(batch["id"])[0])
        return web.json_response(batch)

    def _finish(self, batch, lines):
        expiring = self.server.behaviour.expiring_batches
        self.server.configure(expiring_batches=max(expiring - 1, 0))
        random.Random(0).shuffle(lines)
        results = {"output_file_id": [], "error_file_id": []}
        for number, line in enumerate(lines):
            result = {"custom_id": line["custom_id"], "response": None, "error": None}
            if expiring and number % 2:
                status, result["error"] = None, {"code": "batch_expired", "message": "Not run in time."}
            else:
                status, body = self.server.complete(
                    line["body"], self.server.fault(line["body"]), discount=0.5
                )
                result["response"] = {"status_code": status, "body": body}
            results["output_file_id" if status == 200 else "error_file_id"].append(json.dumps(result))
        batch |= {name: self._store(name, "\n".join(rows).encode()) for name, rows in results.items() if rows}
        batch["status"] = "expired" if expiring else "completed"


def _page(request, items):
    """Two at a time, so that a client has to turn pages."""
    after = request.query.get("after")
    start = next((n + 1 for n, item in enumerate(items) if item["id"] == after), 0)
    return web.json_response({"data": items[start : start + 2], "has_more": start + 2 < len(items)})


def _missing():
    return web.json_response(error(404, None, "No such object.")[1], status=404)
