#!/usr/bin/env python3
"""train.py with one more line: each new order goes through `stager.prefetch`."""

import random

import train

import stager


class Telling(random.Random):
    def shuffle(self, paths: list[str]) -> None:
        super().shuffle(paths)
        paths[:] = stager.prefetch(paths)


if __name__ == "__main__":
    random.Random = Telling
    train.main()
