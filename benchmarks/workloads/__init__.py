"""Synthetic data sets and a stand-in training job. They are the yardstick: keep their behaviour as it is."""

from pathlib import Path

MAKE_DATASET = Path(__file__).with_name("make_dataset.py")
TRAIN = Path(__file__).with_name("train.py")
TRAIN_SIMPLECACHE = Path(__file__).with_name("train_simplecache.py")
TRAIN_TOLD = Path(__file__).with_name("train_told.py")
TRAIN_BUSY = Path(__file__).with_name("train_busy.py")
TRAIN_LITDATA = Path(__file__).with_name("train_litdata.py")
