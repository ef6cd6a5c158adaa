"""Recorder's and DFTracer's traces, as one table of calls.

A trace is parsed once, into a temporary file. `Trace.calls` then gives its calls in chunks of bounded size, as often
as needed. `read_profile(sources).traces` holds the traces among the sources.
"""

from stager.profiles.traces.calls import FUNCTIONS, MISSING, Calls, Layer, Operation
from stager.profiles.traces.trace import Process, Trace

__all__ = ["FUNCTIONS", "MISSING", "Calls", "Layer", "Operation", "Process", "Trace"]
