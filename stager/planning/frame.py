"""A profile's features, and a model's predictions, as a data frame."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stager.planning import prediction
from stager.planning.classes import classify
from stager.planning.model_file import load_model
from stager.planning.policy import CLASSES
from stager.profiles import read_profile
from stager.profiles.sizes import measure
from stager.settings.config import load_config

Path = str | os.PathLike[str]


def predict(source: Path | Sequence[Path], model: Path | None = None) -> pd.DataFrame:
    """A row for each file that the job read, by path. Without `model`, the one that the site file names.

    `attrs["warnings"]` says where the profile or the model is not to be trusted.
    """
    loaded = load_model(model or load_config().model)
    sources = [source] if isinstance(source, str | os.PathLike) else source
    profile = measure(read_profile([os.fspath(each) for each in sources]))
    files, predicted = profile.files, prediction.predict(loaded, profile)
    columns = {
        "class": pd.Categorical(np.array(CLASSES)[classify(files)], CLASSES),
        "opens": files.opens,
        **predicted.features,
        "shared_seconds": predicted.shared,
        "local_seconds": predicted.local,
        "faster": pd.Categorical(np.where(predicted.saved > 0, "local", "shared"), ["shared", "local"]),
        "saved_seconds": predicted.saved,
        "copy_seconds": predicted.copy,
        "net_seconds": predicted.net,
    }
    read = files.reads > 0
    frame = pd.DataFrame(
        columns, pd.Index([os.fsdecode(path) for path in files.path], dtype="object", name="path")
    ).loc[read]
    frame.attrs["warnings"] = profile.warnings + prediction.model_warnings(
        loaded, files, predicted, read & files.inputs
    )
    return frame
