"""Prefetch hints for a PyTorch DataLoader that knows nothing of stager.

native/preload/observer.c runs start.py in the job's own Python once that has imported PyTorch's loader. That Python
may be as old as 3.9 and may lack stager, so this package and all that it imports keep to what 3.9 can run.
Nothing here calls a method that the user wrote, advances an iterator of the job's, or draws from its generators.
"""
