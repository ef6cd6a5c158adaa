"""Recorder's and DFTracer's traces, as one table of calls.

trace = read_recorder(folder)            parses once, into a temporary file
for calls in trace.calls(): ...          as often as needed, in chunks of bounded size
"""

from stager.profiles.traces.calls import FUNCTIONS, MISSING, Calls, Layer, Operation
from stager.profiles.traces.recorder import read_recorder
from stager.profiles.traces.trace import Process, Trace

__all__ = ["FUNCTIONS", "MISSING", "Calls", "Layer", "Operation", "Process", "Trace", "read_recorder"]
