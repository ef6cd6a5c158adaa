#!/usr/bin/env python3
"""train.py with no GPU: the workers spend their computing time on the cores, instead of asleep."""

import time

import train


def compute(seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(2000))


if __name__ == "__main__":
    time.sleep = compute
    train.main()
