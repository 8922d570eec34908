"""spark-submit against a cluster of two executors on this machine, as docs/backfill.md shows it."""

import os
import signal
import subprocess
import sys
import tempfile
import venv
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Site:
    """The executors' Python has no packages, so they run on the archive alone."""

    def __init__(self, folder):
        self.folder = folder
        self.archive = folder / "dist" / "harvester.tar.gz"
        subprocess.run(["make", "-s", "archive", f"ARCHIVE={self.archive}"], cwd=ROOT, check=True)
        venv.create(folder / "bare", symlinks=True)

    def submit(self, script, *arguments, executors=2):
        import pyspark

        logs = Path(tempfile.mkdtemp(dir=self.folder))
        settings = {
            "spark.executor.cores": 1,
            "spark.default.parallelism": executors,
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.log.level": "WARN",
            "spark.eventLog.enabled": "true",
            "spark.eventLog.compress": "false",
            "spark.eventLog.dir": logs,
            "spark.eventLog.rolling.enabled": "false",
        }
        home = Path(pyspark.__file__).parent
        command = [
            *(home / "bin" / "spark-submit", "--properties-file", ROOT / "conf" / "spark.conf"),
            *("--master", f"local-cluster[{executors},1,1024]"),
            *(f"--conf={key}={value}" for key, value in settings.items()),
            *(ROOT / "jobs" / script, *arguments),
        ]
        variables = {
            "SPARK_HOME": str(home),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "PYSPARK_DRIVER_PYTHON": sys.executable,
            "PYSPARK_PYTHON": str(self.folder / "bare" / "bin" / "python"),
        }
        with (logs / "output").open("w") as output:
            process = subprocess.Popen(
                [*map(str, command)],
                cwd=self.folder,
                env=os.environ | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        return Submitted(process, logs)


class Submitted(NamedTuple):
    process: subprocess.Popen
    logs: Path

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def output(self):
        return (self.logs / "output").read_text(errors="replace")

    def events(self):
        (log,) = self.logs.glob("app-*")
        return log.read_text()

    def processes(self, word):
        """The ids of its own processes whose command line holds the word."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.getsid(int(entry.name)) == self.process.pid and word in (entry / "cmdline").read_text():
                    found.append(int(entry.name))
        return found
