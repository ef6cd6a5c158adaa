"""A profile's features, and a model's predictions, as a data frame."""

import os

import numpy as np
import pandas as pd

from stager.planning import prediction
from stager.planning.classes import classify
from stager.planning.model import TIERS, Model
from stager.planning.outputs import READS_ONLY, predict_writes, write_warnings
from stager.planning.policy import CLASSES
from stager.profiles.access import groups_of
from stager.profiles.table import Profile

_SECONDS = ["shared_seconds", "local_seconds", "copy_seconds"]
OF_OUTPUTS = ["writes", "bytes_written", "writers", "sharers", "crosses_nodes"]


def prediction_frame(model: Model, profile: Profile, access: pd.DataFrame, outputs: pd.DataFrame) -> pd.DataFrame:
    """`access` has the features of any of the files, and `outputs` the counters of those that were changed; by path."""
    files, predicted = profile.files, prediction.predict(model, profile)
    paths = pd.Index([os.fsdecode(path) for path in files.path], dtype="object", name="path")
    of_reads = dict(zip(_SECONDS, (predicted.shared, predicted.local, predicted.copy), strict=True))
    classes = pd.Categorical(np.array(CLASSES)[classify(files)], CLASSES)
    read = files.reads > 0
    frame = pd.DataFrame({"class": classes, "opens": files.opens, **predicted.features, **of_reads}, paths).loc[read]
    warnings = profile.warnings + prediction.model_warnings(model, files, predicted, read & files.inputs)

    # Open MPI makes an empty file for each rank at each open, which can take longer than the data.
    written = outputs[(outputs["writes"] > 0) | (outputs["empty"] & outputs.index.isin(paths[files.written]))]
    if len(written) and model.writes:
        frame = _with_writes(frame, written, predict_writes(model.writes, written))
        warnings += prediction.storage_warnings(model, written.index.tolist()) + write_warnings(model.writes, written)
    elif written["writes"].any():
        warnings.append(READS_ONLY)
    frame = frame.join(outputs[OF_OUTPUTS].convert_dtypes()).join(access.drop(columns="reads_per_open"))
    frame["reads_per_open"] = frame["reads_per_open"].fillna(0)
    frame["crosses_nodes"] = frame["crosses_nodes"].astype("boolean").fillna(False).astype(bool)
    frame.loc[frame["crosses_nodes"], _SECONDS[1:]] = np.nan
    saved = frame["shared_seconds"] - frame["local_seconds"]
    frame = frame.assign(
        group=groups_of(pd.Series(frame.index, frame.index, object)),
        faster=pd.Categorical(np.where(saved > 0, "local", "shared"), TIERS),
        saved_seconds=saved,
        net_seconds=saved - frame["copy_seconds"],
    )
    frame.attrs["warnings"] = list(dict.fromkeys(warnings))
    return frame


def _with_writes(frame: pd.DataFrame, written: pd.DataFrame, seconds: pd.DataFrame) -> pd.DataFrame:
    """An output's time is that of its reads and its writes, and its copy is the drain."""
    frame = frame.reindex(frame.index.union(written.index, sort=False).astype(object).rename("path"))
    reading = frame.loc[written.index, _SECONDS].fillna(0).assign(copy_seconds=0)
    frame.loc[written.index, _SECONDS] = reading + seconds
    frame.loc[written.index, "class"] = "written"
    frame["opens"] = frame["opens"].fillna(written["opens"].astype(float)).fillna(1).astype(np.int64)
    return frame
