#!/usr/bin/env python3
"""Enters SystemDS's or SystemML's own estimator as a model: `estimate.py systemds|systemml`.

Both compile the script themselves, so they price only built-in scripts, whose source a run keeps.
Needs scripts/install-engines.sh and a JDK.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Question = dict[str, Any]

HERE = Path(__file__).resolve().parent
DATA_HOME = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
ENGINES = Path(os.environ.get("CALIBRATE_ENGINES") or DATA_HOME / "calibrate/engines")
# GFLOP/s, then MB/s of memory, disk reads, disk writes and network, as measured on the machine of the reference runs.
# They decide its uncalibrated score; the calibrated one has a fitted scale on top.
RATES = ["207", "40000", "6000", "3900", "3500"]


def placeholders(question: Question, folder: Path) -> list[str]:
    """The script's arguments, with an empty file and its metadata for each input."""
    args: dict[str, str] = question["script"]["args"]
    (folder / "data").mkdir()
    for found in question["inputs"]:
        shape = found["shape"]
        metadata = {"data_type": "matrix", "value_type": "double", "format": "csv" if found["text"] else "binary"}
        metadata |= {key: round(shape[key]) for key in ("rows", "cols", "nnz")}
        if not found["text"]:
            metadata |= {"rows_in_block": 1000, "cols_in_block": 1000}
        path = folder / "data" / Path(found["path"]).name
        path.touch()
        Path(f"{path}.mtd").write_text(json.dumps(metadata))
    return [f"{key}={value}" for key, value in args.items()]


def compiled(name: str, class_path: str, release: str) -> str:
    """The class path with the driver on it, which is compiled once."""
    classes = ENGINES / "incumbents"
    if not (classes / f"{name}.class").exists():
        with tempfile.TemporaryDirectory(dir=ENGINES) as fresh:
            javac = ["javac", "-nowarn", "--release", release, "-cp", class_path, "-d", fresh, str(HERE / f"{name}.java")]
            subprocess.run(javac, check=True, stdout=sys.stderr)
            classes.mkdir(exist_ok=True)
            # The outer class comes last, because it is the sign that all are there.
            for made in sorted(Path(fresh).iterdir()):
                os.replace(made, classes / made.name)
    return f"{classes}:{class_path}"


def systemds(question: Question) -> list[str]:
    cluster = question["cluster"]
    class_path = compiled("SystemDsEstimate", f"{ENGINES}/spark/jars/*:{ENGINES}/systemds/SystemDS.jar", "17")
    sizes = [cluster["driver_memory"] / 2**20, cluster["executors"], cluster["executor_memory"] / 2**20, cluster["executor_cores"]]
    mode = "HYBRID" if question["hybrid"] else "SPARK"
    java = ["java", "--add-modules=jdk.incubator.vector", "-XX:TieredStopAtLevel=1", "-cp", class_path]
    return [*java, "SystemDsEstimate", "script.dml", mode, *(str(int(size)) for size in sizes), *RATES]


def systemml(question: Question) -> list[str]:
    cluster = question["cluster"]
    class_path = compiled("SystemMlEstimate", f"{ENGINES}/systemml/systemml-1.2.0.jar:{ENGINES}/hadoop/jars/*", "8")
    java = [f"{ENGINES}/java8/bin/java", f"-Xmx{int(cluster['driver_memory'])}", f"-Dslots={int(cluster['map_slots'])}"]
    return [*java, "-XX:TieredStopAtLevel=1", "-cp", class_path, "SystemMlEstimate", "script.dml", "HYBRID" if question["hybrid"] else "HADOOP"]


def answer(engine: str, question: Question) -> dict[str, Any]:
    if question["plan"]["dialect"].lower() != engine:
        return {"not_applicable": "the plan is the other engine's"}
    if not question["script"]:
        return {"not_applicable": "it needs the script, and the run has only the plan"}
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "script.dml").write_text(question["script"]["dml"])
        command = {"systemds": systemds, "systemml": systemml}[engine](question) + placeholders(question, Path(folder))
        ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if seconds := re.search(r"^seconds=(\d\S*)", ended.stdout, re.MULTILINE):
        return {"seconds": float(seconds[1])}
    causes = re.findall(r"^(?:Exception in thread \S+|Caused by:) (.*)", ended.stderr, re.MULTILINE)
    return {"refused": (causes or ["no estimate"])[-1][:160]}


if __name__ == "__main__":
    print(json.dumps(answer(sys.argv[1], json.load(sys.stdin))))
