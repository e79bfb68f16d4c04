"""Runs other people's programs, on loopback only."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx


class Failed(AssertionError):
    pass


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    if result.returncode:
        raise Failed(result.stdout + result.stderr)
    return result.stdout


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextmanager
def running(*command, **options):
    """Its output goes to pytest, which shows it if the test fails."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    deadline = time.monotonic() + 180
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.1)
    raise Failed(f"Gave up on {process.args[0]}, whose exit status is {process.poll()}.")
