"""Measuring two storage tiers with fio, and fitting the model by which `--policy learned` plans."""
