"""Read a request log into a validated, sorted Trace. docs/traces.md specifies the accepted input."""

from sliceward.scenario.traces.log import DecidedTrace, RequestLog, read_log

__all__ = ["DecidedTrace", "RequestLog", "read_log"]
