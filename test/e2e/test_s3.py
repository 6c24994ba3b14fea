"""Real TensorBoard on a bucket of a local S3 server."""

import gzip
import os
import threading
from dataclasses import dataclass, field
from importlib.util import find_spec

import pytest
from builder import TraceBuilder
from servers import tensorboard, wait_for
from werkzeug.serving import make_server

REFUSAL = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
CROWD = 1100


def content(operators):
    builder = TraceBuilder()
    for start in range(operators):
        builder.op("aten::mm", start, start + 1)
    return builder.json()


@dataclass
class Bucket:
    """A proxy in front of moto that logs and refuses reads."""

    application: object
    backend: object
    reads: list = field(default_factory=list)
    refused: set = field(default_factory=set)

    def __call__(self, environ, start_response):
        if environ["REQUEST_METHOD"] == "GET":
            self.reads.append(key := environ["PATH_INFO"].removeprefix("/bucket").lstrip("/"))
            if key in self.refused:
                start_response("403 Forbidden", [("Content-Type", "application/xml")])
                return [REFUSAL]
        return self.application(environ, start_response)

    def put(self, key, data):
        self.backend.put_object("bucket", key, data)


@pytest.fixture(scope="module")
def bucket(require):
    require(find_spec("moto") and find_spec("s3fs"), "needs moto and s3fs")
    from moto.core import DEFAULT_ACCOUNT_ID
    from moto.s3.models import s3_backends
    from moto.server import create_backend_app

    backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
    backend.create_bucket("bucket", "us-east-1")
    bucket = Bucket(create_backend_app("s3"), backend)
    for rank in range(CROWD):
        bucket.put(f"logs/crowd/rank{rank}.1.pt.trace.json", content(rank % 5 + 1))
    bucket.put("logs/odd name/fit-[Strategy]a::b.1.pt.trace.json.gz", gzip.compress(content(2)))
    bucket.put("logs/export/", b"")
    bucket.put("logs/export/trace.json", content(3))
    bucket.put("logs/export/config.json", b"{}")
    bucket.put("logs/refused/rank0.1.pt.trace.json", content(4))
    bucket.put("logs2/beside/rank0.1.pt.trace.json", content(1))
    return bucket


@pytest.fixture(scope="module")
def board(bucket):
    server = make_server("127.0.0.1", 0, bucket, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("AWS_")} | {
        "S3_ENDPOINT": (endpoint := f"http://127.0.0.1:{server.port}"),
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        # Should S3_ENDPOINT be ignored, requests fail but stay on this machine.
        "AWS_ENDPOINT_URL": f"{endpoint}/not-the-endpoint",
        "no_proxy": "127.0.0.1",
    }
    with tensorboard("--logdir_spec=s3://bucket/logs,gone:s3://missing", env=environment) as running:
        yield running
    server.shutdown()


def calls(board, run, worker, span="1"):
    status, reply = board.request("operation/table", run=run, worker=worker, span=span)
    return reply["data"][0]["calls"] if status == 200 else (status, reply["error"])


def test_every_object_is_listed_and_a_missing_bucket_is_named(board):
    listing = board.get("runs")
    assert listing["runs"] == ["crowd", "export", "odd name", "refused"]
    assert listing["problems"] == ["s3://missing: no such file or folder"]
    assert board.get("workers", run="crowd") == [f"rank{rank}" for rank in range(CROWD)]


def test_traces_load(board):
    assert calls(board, "crowd", "rank1099") == 5
    assert calls(board, "odd name", "fit") == 2
    assert calls(board, "export", "trace", "default") == 3


def test_a_failed_read_is_named_and_tried_again(board, bucket):
    bucket.refused = {"logs/refused/rank0.1.pt.trace.json"}
    assert calls(board, "refused", "rank0") == (503, "s3://bucket/logs/refused/rank0.1.pt.trace.json: Access Denied")
    assert calls(board, "crowd", "rank1") == 2
    bucket.refused = set()
    wait_for(lambda: calls(board, "refused", "rank0") == 4)


def test_a_failed_listing_keeps_the_runs(board, bucket):
    runs = board.get("runs")["runs"]
    bucket.refused = {""}
    wait_for(lambda: "s3://bucket/logs: Access Denied" in board.get("runs")["problems"])
    assert board.get("runs")["runs"] == runs
    bucket.refused = set()
    wait_for(lambda: len(board.get("runs")["problems"]) == 1)


def test_only_changed_objects_are_read_again(board, bucket):
    assert (calls(board, "crowd", "rank2"), calls(board, "crowd", "rank3")) == (3, 4)
    bucket.reads.clear()
    bucket.put("logs/crowd/rank2.1.pt.trace.json", content(9))
    wait_for(lambda: calls(board, "crowd", "rank2") == 9)
    assert calls(board, "crowd", "rank3") == 4
    assert {key for key in bucket.reads if key.endswith(".json")} == {"logs/crowd/rank2.1.pt.trace.json"}
