"""A local S3 server."""

import subprocess
import sys
from threading import Thread

import boto3
import pytest
from s3fs import S3FileSystem

from tests.rig.kafka import free_port

# It takes one request at a time, because moto's conditional write is not atomic between threads, as S3's is.
SERVER = """
import sys
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
run_simple("127.0.0.1", int(sys.argv[1]), DomainDispatcherApplication(create_backend_app), threaded=False)
"""


@pytest.fixture
def bucket(monkeypatch):
    """The URL of an empty registry on a local S3 server."""
    port = free_port()
    variables = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "EC2_METADATA_DISABLED": "true"}
    variables |= {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "DEFAULT_REGION": "us-east-1"}
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    S3FileSystem.clear_instance_cache()  # A cached one would keep an earlier test's endpoint.
    command = [sys.executable, "-c", SERVER, str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stderr if "Running on" in line)
            Thread(target=server.stderr.read, daemon=True).start()
            boto3.session.Session().client("s3").create_bucket(Bucket="models")
            yield "s3://models/galaxies"
        finally:
            server.kill()
