"""A plan's files by class and by what became of them, and those figures as `plan --json` prints them."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from stager.planning.classes import NUMBERS
from stager.planning.gains import Gain
from stager.planning.plan import Plan, total_size
from stager.planning.prediction import Prediction
from stager.profiles.table import Files, Mask, Rows


def as_mask(plan: Plan, rows: Rows) -> Mask:
    mask = np.zeros(len(plan.profile.files), bool)
    mask[rows] = True
    return mask


def by_class(plan: Plan) -> dict[str, Mask]:
    return {name: plan.classes == number for name, number in NUMBERS.items()}


def by_verdict(plan: Plan, prediction: Prediction) -> Iterator[tuple[str, str, Mask]]:
    """The files that the policy matches, by class and by what became of them."""
    unprofitable = as_mask(plan, plan.unprofitable)
    verdicts = {
        "staged": as_mask(plan, plan.chosen),
        "no room": as_mask(plan, plan.over_budget),
        "copy costs more": unprofitable & (prediction.saved > 0),
        "shared is faster": unprofitable & (prediction.saved <= 0),
    }
    for name, in_class in by_class(plan).items():
        for verdict, applies in verdicts.items():
            if (rows := in_class & applies).any():
                yield name, verdict, rows


def as_json(plan: Plan) -> dict[str, Any]:
    files, chosen = plan.profile.files, as_mask(plan, plan.chosen)
    return {
        "profile": {**asdict(plan.profile.totals), "partial": plan.profile.partial},
        "policy": plan.policy.name,
        "selected": {**_amount(files, chosen), "sizes_checked": bool(files.measured[chosen].all())},
        "over_budget": _amount(files, as_mask(plan, plan.over_budget)),
        "classes": {
            name: {**_amount(files, rows), "reads": int(files.reads[rows].sum()), "selected": int(chosen[rows].sum())}
            for name, rows in by_class(plan).items()
        },
        "predicted": _prediction_as_json(plan, plan.prediction) if plan.prediction else None,
        "advice": plan.advice or plan.wait_advice,
        "warnings": plan.warnings,
    }


def _prediction_as_json(plan: Plan, prediction: Prediction) -> dict[str, Any]:
    return {
        **Gain.of(prediction, plan.chosen).as_json(),
        "readers": round(plan.profile.pace.readers, 2),
        "unprofitable": _amount(plan.profile.files, as_mask(plan, plan.unprofitable)),
        "groups": [
            {"class": name, "verdict": verdict, "files": int(rows.sum()), **Gain.of(prediction, rows).as_json()}
            for name, verdict, rows in by_verdict(plan, prediction)
        ],
    }


def _amount(files: Files, rows: Mask) -> dict[str, int]:
    return {"files": int(rows.sum()), "bytes": total_size(files, rows)}
