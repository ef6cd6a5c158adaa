"""Draining a job's outputs: by `drain` if it has one node, and by `relay` if it has several. See docs/outputs.md."""
