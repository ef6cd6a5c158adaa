"""What the job still asked of shared storage, how long it waited, and what would help most."""

from typing import Any

from stager.store.bindings import WaitCause
from stager.store.index import Index

_ENOUGH_OPENS = 8
_WORTH_ADVICE_SECONDS = 0.5
_CAUSES = {
    WaitCause.MISSES: "planned files that were not local; --wait holds the job back, and prefetch hints give the order",
    WaitCause.UNPLANNED: "files that were not in the plan; --policy all stages all that the profile shows",
    WaitCause.UPDATES: "files opened for writing too, which are not served; open them read-only, as with mode='r'",
    WaitCause.LOOK_UPS: "looking up names and listing folders, which --name warms from the second run on",
}


def account(index: Index) -> dict[str, Any]:
    """Times are summed over the job's processes. Page faults in mappings and libraries are not seen."""
    head = index.head
    files = [head.waiting[cause] for cause in WaitCause if cause != WaitCause.LOOK_UPS]
    opens, ns = sum(each.requests for each in files), sum(each.ns for each in files)
    # What an open and its reads cost there: as the job found it, or else at the least.
    misses = head.waiting[WaitCause.MISSES]
    ns_per_open = misses.ns / misses.requests if misses.requests >= _ENOUGH_OPENS else head.quickest_read_ns
    return {
        "source_opens": opens,
        "source_bytes": sum(each.bytes for each in files),
        "source_look_ups": head.waiting[WaitCause.LOOK_UPS].requests,
        "waited_seconds": round((ns + head.waiting[WaitCause.LOOK_UPS].ns + head.check_ns) / 1e9, 3),
        "saved_seconds": round(max(head.shared_hits * ns_per_open - head.check_ns, 0) / 1e9, 3),
    }


def largest_cause(index: Index, named: bool) -> str:
    """Empty if the waits were short, the checks at open cost more, or this run only learns."""
    head = index.head
    cause = max(WaitCause, key=lambda cause: head.waiting[cause].ns)
    seconds = head.waiting[cause].ns / 1e9
    if seconds < max(_WORTH_ADVICE_SECONDS, head.check_ns / 1e9) or index.agent.first_run:
        return ""
    advice = _CAUSES[cause]
    if cause == WaitCause.LOOK_UPS and named:
        advice = "looking up names and listing folders; a list of files in place of a scan, or a container, avoids that"
    return f"the longest wait, {seconds:.1f} s, was for {advice}"
