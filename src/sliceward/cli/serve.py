from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated
lazy import sqlite3

from typer import Option

from sliceward.cli import options
from sliceward.cli.common import (
    load_scenario,
    print_json,
    print_stderr,
    print_stdout,
    run_interruptibly,
    stderr_console,
    stdout_console,
)
from sliceward.errors import InputError
from sliceward.text import sanitize_file_name
lazy from sliceward.algorithms.registry import resolve_algorithms
lazy from sliceward.experiments.description import list_feasibility_warnings
lazy from sliceward.report.terminal import print_notes
lazy from sliceward.service.admission_service import AdmissionService
lazy from sliceward.service.http import server
lazy from sliceward.service.http.app import create_app
lazy from sliceward.service.http.auth import load_token
lazy from sliceward.service.policy_provider import load_serving_policy
lazy from sliceward.service.signals import unwind_on_termination
lazy from sliceward.service.storage.sqlite import SqliteRepository


def serve(
    source: options.ScenarioArgument,
    policy: Annotated[
        str, Option("--policy", "-p", metavar="POLICY", help="A policy's name, or a saved policy.")
    ] = "planner",
    db: Annotated[
        Path | None, Option(metavar="FILE", help="The ledger. [default: the scenario's name, with .db]")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    assignments: options.SetOption = None,
    seed: options.SeedOption = 0,
    as_json: options.JsonOption = False,
) -> None:
    """Answer an orchestrator's requests over HTTP, and keep them in a ledger."""
    if not all(map(find_spec, ("fastapi", "httptools", "prometheus_client", "uvicorn"))):
        raise InputError('the service needs the serve extra; in the checkout, run: pip install ".[serve]"')
    scenario = load_scenario(source, assignments)
    db = db or Path(f"{sanitize_file_name(scenario.name)}.db")

    # Validate the policy, the ledger and the port before training, which is slow.
    resolve_algorithms(scenario, [policy])
    with (
        unwind_on_termination(),
        closing(SqliteRepository(db)) as repository,
        server.open_listener(host, port) as listener,
    ):
        token, token_source = load_token(db.with_name(f"{db.name.removesuffix('.db')}.token"))
        print_stderr(f"Preparing {policy}.")
        try:
            provider = run_interruptibly(lambda: load_serving_policy(scenario, policy, repository, seed))
            app = create_app(AdmissionService(scenario, provider, repository), token)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{db}: cannot be used ({error})") from None
        notes = [*scenario.notes, *list_feasibility_warnings(scenario)]
        if scenario.has_outages:
            notes.append(
                "The scenario's [[outages]] and network.failures are simulation inputs, which the service "
                "does not apply. Send real outages to /v1/outages."
            )
        if provider.note:
            notes.append(f"{provider.name} {provider.note}.")
        print_notes(stderr_console, notes)
        if not server.is_loopback(listener):
            print_stderr("Other machines can connect, and the token travels unencrypted: put TLS in front.")
        url, name = server.get_listener_url(listener), provider.name
        if as_json:
            print_json(
                {"url": url, "policy": name, "ledger": str(db), "token_in": token_source, "notes": notes}
            )
        else:
            locations = f"Ledger: {db}. The token is in {token_source}."
            print_stdout(f"Serving {scenario.name} with {name} at {url}\n{locations}")
        stdout_console.file.flush()
        server.create_server(app).run([listener])
