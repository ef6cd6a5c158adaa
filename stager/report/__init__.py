"""Data frames, findings, plots and reports."""
