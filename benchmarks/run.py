"""Times penformula beside each installed peer, and prints the table of docs/performance.md.

    python benchmarks/run.py [WORD ...]    # only the workloads whose names hold one of the words

Peers that cannot share an environment are found through RSCRIPT (glmnet, smurf),
RSCRIPT_GRPREG and PYTHON_ADELIE. Every solver runs in its own process, on one thread.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from optimality import whiten, worst_violation
from workloads import WORKLOADS, Workload

HERE = Path(__file__).parent
RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
COMMANDS = {
    "penformula": [sys.executable, HERE / "worker.py"],
    "coxnet": [sys.executable, HERE / "worker.py"],
    "adelie": [os.environ.get("PYTHON_ADELIE", sys.executable), HERE / "worker.py"],
    "glmnet": [RSCRIPT, HERE / "peers.R"],
    "smurf": [RSCRIPT, HERE / "peers.R"],
    "grpreg": [os.environ.get("RSCRIPT_GRPREG", RSCRIPT), HERE / "peers.R"],
}
COLUMNS = ("Workload", "Solver", "Seconds", "Ratio", "Peak MB", "Fits", "Violation")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def solve(solver: str, folder: Path, limit: float) -> np.ndarray | None:
    """Seconds, megabytes, and then the path if the task has one. None if the peer does not run."""
    try:
        command = [*COMMANDS[solver], folder, solver]
        subprocess.run(
            command, env=os.environ | ONE_THREAD, capture_output=True, check=True, timeout=limit
        )
    except subprocess.TimeoutExpired:
        return np.array([np.inf, np.nan])
    except (OSError, subprocess.CalledProcessError) as error:
        print(
            f"{solver} did not run: {getattr(error, 'stderr', None) or error}"[-300:],
            file=sys.stderr,
        )
        return None
    return np.fromfile(folder / "result.bin")


def run(name: str, workload: Workload, folder: Path, peers: bool, limit: float) -> None:
    frame, responses = workload.data(), 1 + (workload.family == "cox")
    y, z = np.split(frame.to_numpy(float), [responses], axis=1)
    lams = np.empty(0)
    if workload.task != "fusion":  # peers get the finished matrix; we start from the frame
        z, roots = whiten(z, workload.size)
        lams = workload.model(frame).fit_path().lam[0] * np.geomspace(
            1, workload.ratio, workload.lams
        )
    folds = np.arange(len(z))
    if workload.task == "cv":
        folds[np.argsort(y[:, 1], kind="stable")] = np.arange(len(z)) % 10
    job = {
        "name": name,
        "n": len(z),
        "p": z.shape[1],
        "lams": lams.tolist(),
        "folds": folds.tolist(),
    }
    job |= {key: getattr(workload, key) for key in ("family", "task", "penalty", "size")}
    (folder / "job.json").write_text(json.dumps(job))
    z.T.tofile(folder / "z.bin")
    y.T.tofile(folder / "y.bin")
    for solver in ["penformula", *(workload.peers if peers else ())]:
        if (result := solve(solver, folder, limit)) is None:
            continue
        (seconds, memory), path = result[:2], result[2:].reshape(-1, z.shape[1])
        stopped = "> " if np.isinf(seconds) else ""
        seconds = min(seconds, limit)
        cells = dict.fromkeys(COLUMNS, "") | {
            "Solver": solver,
            "Seconds": f"{stopped}{seconds:.3g}",
        }
        if not np.isnan(memory):
            cells["Peak MB"] = f"{memory:.0f}"
        if solver == "penformula":
            ours = seconds
            cells["Workload"] = name
            if len(path):
                path = np.einsum("gij,lgj->lgi", roots, path.reshape(len(path), -1, workload.size))
        else:
            cells["Ratio"] = f"{stopped}{seconds / ours:.1f}"
        if len(path):
            gamma = workload.extra.get("gamma", np.inf)
            violation = worst_violation(
                z, y, workload.family, workload.size, gamma, lams, path.reshape(len(path), -1)
            )
            cells |= {"Fits": str(len(path)), "Violation": f"{violation:.0e}"}
        print("|", " | ".join(cells.values()), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--limit", type=float, default=300, help="seconds before a peer is stopped")
    arguments = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, workload in WORKLOADS.items():
        if not arguments.words or any(word in name for word in arguments.words):
            with tempfile.TemporaryDirectory() as folder:
                run(name, workload, Path(folder), not arguments.alone, arguments.limit)
