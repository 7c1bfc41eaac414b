"""cflstat works whatever state it finds its process in, and leaves that as it was."""

import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numba
import pytest
import threadpoolctl
import torch

import cflstat as cs
from cflstat._base.compiled import compiled
from cflstat._base.runtime import one_thread
from cflstat.cli import main


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch):
    def double(x):
        return 2 * x

    def nowhere(*_):
        raise RuntimeError("cannot cache function: no locator available")

    monkeypatch.setattr(numba.core.dispatcher.Dispatcher, "enable_caching", nowhere)
    assert compiled(double)(4) == 8


@pytest.mark.parametrize("setting", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_torchs_settings_change_no_fit_and_are_not_changed(small, setting):
    module = torch.nn.Linear(2, 4)
    usual = [cs.cfl("y ~ x0 + x1", small, learner=one, k=2).labels for one in (module, None)]
    state = torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with setting():
            found = [
                cs.cfl("y ~ x0 + x1", small, learner=one, k=2).labels for one in (module, None)
            ]
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert all(a.equals(b) for a, b in zip(usual, found, strict=True))
    assert torch.equal(state, torch.get_rng_state())


def test_reports_in_threads_leave_matplotlib_and_blas_as_they_were(trial_fit, tmp_path):
    trial_fit.report(tmp_path / "alone.html")
    before, limits = dict(matplotlib.rcParams), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(trial_fit.report, [tmp_path / f"{at}.html" for at in range(3)]))
    assert dict(matplotlib.rcParams) == before
    assert [one for one in threadpoolctl.threadpool_info() if one in limits] == limits
    assert (tmp_path / "2.html").read_bytes() == (tmp_path / "alone.html").read_bytes()


def test_thread_limits_return_when_the_last_thread_leaves():
    before, entered, left = threadpoolctl.threadpool_info(), threading.Event(), threading.Event()

    def outlast():
        with one_thread():
            entered.set()
            left.wait()

    with one_thread():
        (thread := threading.Thread(target=outlast)).start()
        entered.wait()
    during = {
        one["num_threads"] for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas"
    }
    left.set()
    thread.join()
    assert during == {1}
    assert threadpoolctl.threadpool_info() == before


def test_printed_csv_has_no_carriage_return_of_its_own(
    trial_fit, small, tmp_path, capsys, monkeypatch
):
    trial_fit.save(tmp_path / "fit")
    small.to_csv(tmp_path / "a.csv", index=False)
    monkeypatch.setattr("os.linesep", "\r\n")
    assert main(["predict", str(tmp_path / "a.csv"), "--fit", str(tmp_path / "fit")]) == 0
    assert "\r" not in capsys.readouterr().out
