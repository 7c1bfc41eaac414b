import signal
import subprocess
import sys
import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import cflstat as cs
from benchmarks import large_factors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits")

PAST_THE_LIMITS = """
import resource
import numpy as np, pandas as pd, cflstat as cs
data = pd.DataFrame(np.random.default_rng(0).normal(size=(12_000, 30))).add_prefix("x")
data = data.assign(d=data.index % 2, town=pd.Categorical(data.index // 2))
fit = cs.cfl("x0 ~ x1", data[:200], treatment="d")
long = pd.DataFrame(np.broadcast_to(0.0, (10**9, 2)), columns=["y", "x"], copy=False)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, -1))
for job in (
    lambda: cs.cfl("y ~ x", long),
    lambda: cs.cfl("x0 ~ (. - town)^6", data),
    lambda: cs.cfl("x0 ~ town", data),
    lambda: cs.cfl("x0 ~ x1", data, bins=10**9),
    lambda: cs.cfl("x0 ~ x1", data, k=10**9),
    lambda: cs.cfl("x0 ~ x1", data, treatment="town"),
    lambda: cs.match("d ~ x1", data, ratio=10**9),
    lambda: fit.bootstrap(10**12),
):
    try:
        job()
    except cs.CflstatError as error:
        print(error)
"""


def test_each_limit_is_refused_by_name_under_a_memory_cap():
    done = subprocess.run([sys.executable, "-c", PAST_THE_LIMITS], capture_output=True, text=True)
    limits = ["100,000,000 rows", "5,000 columns", "5,000 levels", "100", "50", "12", "1,000"]
    lines = done.stdout.splitlines()
    assert done.returncode == 0, done.stderr
    for line, limit in zip(lines, [*limits, "1,000,000"], strict=True):
        assert limit in line


def test_ctrl_c_stops_a_long_job_and_leaves_no_file(small, tmp_path):
    small.to_csv(tmp_path / "data.csv", index=False)
    command = "-m cflstat analyze data.csv --formula y~x0 -k 2 --refits 9999 --report r.html"
    process = subprocess.Popen(
        [sys.executable, *command.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # else inherited
    )
    process.stderr.read(1)  # the progress bar has begun
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[1].endswith(b"interrupted.\n")
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_ctrl_c_is_heard_within_each_kind_of_match():
    """No call into compiled code runs long. The count of calls, unlike a time, is exact."""
    from cflstat.matching import kernels

    data = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    data["d"] = data.index % 4 == 0
    for name, options in (
        ("assign_row", {"method": "optimal", "distance": "mahalanobis"}),
        ("nearest_scores", {"caliper": {"b": 0.01}}),
        ("nearest_points", {"distance": "mahalanobis"}),
    ):
        with (
            mock.patch("cflstat.matching.pairing._COMPARISONS_A_CALL", 50),
            mock.patch.object(kernels, name, wraps=getattr(kernels, name)) as kernel,
        ):
            pieces = cs.match("d ~ a + b", data, **options).pairs
        assert kernel.call_count > 50
        assert pieces.equals(cs.match("d ~ a + b", data, **options).pairs)


@pytest.mark.parametrize("job", large_factors.JOBS)
def test_large_factors_take_less_memory_than_their_dummies(job):
    data = large_factors.draw_table(rows := 60_000 if job == "panel" else 24_000)
    cs.match("t ~ x", data[:500]), cs.cfl("y ~ x", data[:500], treatment="t", absorb="u")  # imports
    tracemalloc.start()
    large_factors.JOBS[job](data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * rows * (750 if job == "panel" else 2_000)
