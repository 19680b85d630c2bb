"""Each case times us and a peer in the same run, and fails if the ratio misses its target."""

import os
import subprocess
import time
from types import SimpleNamespace

import pytest

LINES = []


def best_of(rounds, function):
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


@pytest.fixture
def note(request):
    return lambda text: LINES.append(f"{request.node.name}: {text}")


@pytest.fixture
def race(benchmark, note):
    def run(ours, peers, target, rounds=5, peer_rounds=1):
        """`peers` are functions by name; the target is against the first."""
        benchmark.pedantic(ours, rounds=rounds, warmup_rounds=1)
        own = benchmark.stats.stats.min
        ratios = {name: best_of(peer_rounds, peer) / own for name, peer in peers.items()}
        benchmark.extra_info.update(ratios)
        note(
            f"{own:.4f} s; "
            + ", ".join(f"{ratio:.1f} x {name} ({ratio * own:.3f} s)" for name, ratio in ratios.items())
        )
        assert next(iter(ratios.values())) >= target

    return run


@pytest.fixture
def process():
    def run(*command):
        """Wall time, and peak memory in MiB, which is polled so that the parent's does not count."""
        import psutil

        start, peak = time.perf_counter(), 0
        with subprocess.Popen([os.fspath(word) for word in command], stdout=subprocess.DEVNULL) as child:
            watched = psutil.Process(child.pid)
            while child.poll() is None:
                peak = max(peak, watched.memory_info().rss)
                time.sleep(0.005)
        assert child.returncode == 0
        return SimpleNamespace(seconds=time.perf_counter() - start, mib=peak / 2**20)

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("against the peers")
    for line in LINES:
        terminalreporter.write_line(line)
