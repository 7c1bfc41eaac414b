"""Time and peak memory. Each contender runs in a process of its own, which peers' scripts share."""

import json
import os
import resource
import statistics
import subprocess
import tempfile
import time


def timed(job, repeats=1):
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def peak_gigabytes(usage=None):
    """By default of this process. Linux counts in kB."""
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * 1024 / 1e9


def in_process(*command):
    """A command's output, its seconds from start to end, and its peak gigabytes (on Linux)."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        if process.returncode:
            raise RuntimeError(errors.read()[-2_000:])
        return output.read(), seconds, peak_gigabytes(usage)


def contender(*command):
    """What the command prints as JSON on its last line, and its peak memory."""
    output, _, gigabytes = in_process(*command)
    return json.loads(output.splitlines()[-1]) | {"gigabytes": gigabytes}
