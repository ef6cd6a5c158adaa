"""A model with round numbers: 1 ms a request and 1 GB/s on the shared tier, and a copier of 500 MB/s."""

from dataclasses import replace

from stager.planning.model_file import load_model, save_model
from stager.util.mounts import mount_of
from tests.support import CHECKOUT

ELSEWHERE = CHECKOUT / "tests/formats/version-1.model.json"


def model_of(folder, scratch=None):
    """As if it had been measured on the storage of these folders. Gives its path."""
    model = load_model(ELSEWHERE)
    shared = model.shared._replace(mount=mount_of(str(folder)))
    local = model.local._replace(mount=mount_of(str(scratch or folder)))
    save_model(replace(model, shared=shared, local=local), folder / "model.json")
    return folder / "model.json"
