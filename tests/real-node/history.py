"""Checks the order of events in a recorded pod watch: history.py CHECK FILE."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Event:
    deleted: bool
    pod: str
    labels: dict[str, str]
    scheduler: str
    bound: bool
    phase: str
    reason: str


def parse(line: str) -> Event:
    event = json.loads(line)
    pod = event["object"]
    require(event["type"] != "ERROR", f"the watch broke: {pod.get('message')}")
    return Event(
        deleted=event["type"] == "DELETED",
        pod=pod["metadata"]["name"],
        labels=pod["metadata"].get("labels", {}),
        scheduler=pod["spec"]["schedulerName"],
        bound="nodeName" in pod["spec"],
        phase=pod["status"]["phase"],
        reason=pod["status"].get("reason", ""),
    )


def require(holds: bool, fault: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {fault}")


def first_times(events: list[Event], matches: Callable[[Event], bool]) -> list[int]:
    """For each pod that ever matches, the position at which it first does, in order."""
    times: dict[str, int] = {}
    for time, event in enumerate(events):
        if matches(event):
            times.setdefault(event.pod, time)
    return list(times.values())


def driver_time(events: list[Event], app: str, matches: Callable[[Event], bool]) -> int:
    times = first_times(events, lambda e: e.pod == f"{app}-driver" and matches(e))
    require(bool(times), f"the watch missed part of the life of {app}'s driver")
    return times[0]


def check_swaps(events: list[Event], app: str) -> None:
    app_id = events[driver_time(events, app, lambda e: e.bound)].labels["spark-app-selector"]
    prefix = f"ph-{app_id}-"
    ran = first_times(events, lambda e: e.pod.startswith(prefix) and e.phase == "Running")
    gone = first_times(events, lambda e: e.pod.startswith(prefix) and e.bound and e.deleted)
    bound = first_times(events, lambda e: e.pod.startswith(f"{app}-") and "spark-exec-id" in e.labels and e.bound)
    counts = (len(ran), len(gone), len(bound))
    require(counts == (2, 2, 2), f"{app}: placeholders run, placeholders gone and executors are {counts}, not 2 each")
    require(all(g < b for g, b in zip(gone, bound)), f"{app}: an executor was bound before its placeholder had gone")


def main() -> None:
    check, file = sys.argv[1:]
    events = [parse(line) for line in Path(file).read_text().splitlines(keepends=True) if line.endswith("\n")]
    for event in events:
        require(event.scheduler == "muster", f"{event.pod} went to {event.scheduler}")
        require(not event.reason.startswith("OutOf"), f"the kubelet refused {event.pod}: {event.reason}")

    def start(app: str) -> int:
        return driver_time(events, app, lambda e: e.bound)

    def end(app: str) -> int:
        return driver_time(events, app, lambda e: e.phase == "Succeeded")

    if check == "gangs":
        check_swaps(events, "first")
        check_swaps(events, "second")
        require(end("first") < start("second") < end("second"), "second started before first had ended")
    else:
        require(start("with") < start("between") < end("between") < end("with"), "between did not run inside with")


if __name__ == "__main__":
    main()
