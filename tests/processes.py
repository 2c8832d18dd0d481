"""Processes that start at once, since they are forked from a server that has imported torch."""

import multiprocessing

processes = multiprocessing.get_context("forkserver")
PRELOADED = ["pytest", "nlc.commands.lightning_cli", "nlc.auditing", "nlc.studies.cells", "torch._dynamo"]
processes.set_forkserver_preload(PRELOADED)
