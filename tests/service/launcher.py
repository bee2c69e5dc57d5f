"""Runs `sliceward serve` once for each line of input, in a fork, so that only the first start is slow."""

import json
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import sliceward
from sliceward.cli import main
from sliceward.service.admission_service import AdmissionService
from sliceward.service.http.app import create_app
from sliceward.service.policy_provider import load_serving_policy
from sliceward.service.request import SliceRequest
from sliceward.service.storage.sqlite import SqliteRepository

scenario = sliceward.load("pool-small")
with (
    tempfile.TemporaryDirectory() as directory,
    closing(SqliteRepository(Path(directory, "warm.db"))) as repository,
):
    for _ in range(2):  # the second iteration restores a slice
        service = AdmissionService(scenario, load_serving_policy(scenario, "greedy", repository), repository)
        service.execute_batch([SliceRequest.parse_table({"id": "1", "class": "utilities"})])
    create_app(service, "unused")

for line in sys.stdin:
    directory, *arguments = json.loads(line)
    if (pid := os.fork()) == 0:
        print(os.getpid(), flush=True)
        os.chdir(directory)
        sys.argv = ["sliceward", "serve", *arguments]
        try:
            main()
        finally:
            os._exit(1)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # the pid stays reserved, so a second kill is harmless
    print("ended", flush=True)
