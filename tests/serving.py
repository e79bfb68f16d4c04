"""Starts the real server, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

MANYCAP = Path(sys.executable).with_name("manycap")


class Client(httpx.Client):
    process: subprocess.Popen

    def reply(self, image, **query):
        response = self.post("/caption", content=image, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def texts(self, image, **query):
        return [caption["text"] for caption in self.reply(image, **query)["captions"]]

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(
            sample.value
            for sample in self.samples()
            if sample.name == f"manycap_{name}" and labels.items() <= sample.labels.items()
        )


@contextmanager
def running_server(command=MANYCAP, cwd=None, **settings):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = {f"MANYCAP_{name.upper()}": str(value) for name, value in settings.items()}
    process = subprocess.Popen(
        [command, "serve", "--port", str(port)],
        env=os.environ | variables,
        cwd=cwd,
        stdout=subprocess.DEVNULL,
    )
    try:
        with Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
            client.process = process
            _wait_until_ready(client)
            yield client
    finally:
        process.terminate()
        process.wait(30)


def _wait_until_ready(client):
    deadline = time.monotonic() + 300  # A first start downloads Swin-T.
    while client.process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if client.get("/readyz").status_code == 200:
                return
        time.sleep(0.05)
    raise RuntimeError("The server did not become ready.")
