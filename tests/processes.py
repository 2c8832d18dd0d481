"""Processes that start at once, since they are forked from a server that has imported torch."""

import multiprocessing
import os
import runpy
import signal
import socket
import sys
from contextlib import suppress

from tests.helpers import REPOSITORY

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["pytest", "nlc.commands.lightning_cli", "nlc.auditing", "nlc.studies.cells", "torch.distributed.run"]
)


def start(module, *args, **variables):
    """As `python -m module args`, with these environment variables and in a process group of its own."""
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY), "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    process = processes.Process(target=_run, args=(module, [*map(str, args)], environment | variables))
    process.start()
    return process


def _run(module, args, environment):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = args
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def torchrun(script, *args, ranks=2, nodes=1):
    """Start torchrun for each node. It forks its ranks too."""
    options = [f"--nnodes={nodes}", f"--nproc-per-node={ranks}", "--start-method=fork", "--run-path"]
    options += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [start("torch.distributed.run", *options, f"--node-rank={node}", script, *args) for node in range(nodes)]


def wait(*started, timeout=120):
    """The exit codes. A hung rank fails its test instead of the whole run."""
    try:
        for process in started:
            process.join(timeout)
            assert process.exitcode is not None, f"it has not ended after {timeout} s"
        return [process.exitcode for process in started]
    finally:
        for process in started:
            if process.is_alive():
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
