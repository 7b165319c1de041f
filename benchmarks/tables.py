"""Run `eout fit` with default settings on each public table, and print what it chose and what that cost."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.workload import public_data, unpinned_environment

REPORT_STAGES = ("Measuring which columns matter", "Saving")


def fit(task: dict, folder: str) -> tuple[dict, float, float]:
    """Return the result, the seconds of the whole process, and those that went to the report and saving."""
    options = [word for name in task["drop"] for word in ("--drop", name)]
    options += [word for role in ("time", "group") if task[role] for word in (f"--{role}", task[role])]
    data = public_data("tables", task["file"])
    command = [
        sys.executable,
        "-m",
        "eout",
        "fit",
        data,
        "--target",
        task["target"],
        "--out",
        folder,
        *options,
    ]
    start = stage_start = time.perf_counter()
    stage, for_report = "", 0.0
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=unpinned_environment(), text=True, **streams) as process:
        for line in process.stderr:
            now = time.perf_counter()
            for_report += (now - stage_start) * stage.startswith(REPORT_STAGES)
            stage, stage_start = line, now
    if process.returncode:
        raise SystemExit(f"{task['name']}: {stage}")
    return json.loads(Path(folder, "result.json").read_text()), time.perf_counter() - start, for_report


def main() -> None:
    print(
        "| table | chosen | validation loss over the best | leaks or doubts | seconds | report, s | report, kB |"
    )
    print("|---" * 7 + "|")
    for task in json.loads(public_data("tables", "tasks.json").read_text()):
        with tempfile.TemporaryDirectory() as folder:
            result, seconds, for_report = fit(task, folder)
            size = Path(folder, "report.html").stat().st_size / 1000
        losses = {line["name"]: line["loss"] for line in result["ladder"] if line["status"] == "finished"}
        excess = losses[result["chosen"]["name"]] / min(losses.values()) - 1
        raised = [
            f"{f['code']} {f['columns']}"
            for f in result["findings"]
            if f["doubt"] or f["code"] == "target-leak"
        ]
        cells = task["name"], result["chosen"]["name"], f"{excess:.2%}", ", ".join(raised) or "none"
        print(f"| {' | '.join(cells)} | {seconds:.1f} | {for_report:.2f} | {size:.0f} |", flush=True)


if __name__ == "__main__":
    main()
