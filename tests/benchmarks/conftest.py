"""Each case times us and a peer in the same run, and fails if the ratio misses its target."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

LINES = []


def best_of(rounds, function):
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def peak_mib(function):
    """How far the memory of this process rises above where it stood."""
    own, done = psutil.Process(), threading.Event()
    seen = [own.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            seen.append(own.memory_info().rss)

    threading.Thread(target=watch).start()
    try:
        function()
    finally:
        done.set()
    return (max(seen) - seen[0]) / 2**20


@pytest.fixture
def peak():
    return peak_mib


@pytest.fixture
def note(request):
    return lambda text: LINES.append(f"{request.node.name}: {text}")


@pytest.fixture
def race(benchmark, note):
    def run(ours, peers, target, rounds=5, peer_rounds=1):
        """`peers` are functions by name; the target is against the first."""
        memory = peak_mib(ours)
        benchmark.pedantic(ours, rounds=rounds)
        own = benchmark.stats.stats.min
        ratios = {name: best_of(peer_rounds, peer) / own for name, peer in peers.items()}
        benchmark.extra_info.update(ratios, mib=memory)
        note(
            f"{own:.4f} s, +{memory:.0f} MiB; "
            + ", ".join(f"{ratio:.2f} x {name} ({ratio * own:.3f} s)" for name, ratio in ratios.items())
        )
        assert min(list(ratios.values())[:1], default=target) >= target

    return run


@pytest.fixture
def process():
    def run(*command):
        """Wall time, and peak memory in MiB, which is polled so that the parent's does not count."""
        start, peak = time.perf_counter(), 0
        with subprocess.Popen([os.fspath(word) for word in command], stdout=subprocess.DEVNULL) as child:
            watched = psutil.Process(child.pid)
            while child.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, watched.memory_info().rss)
                time.sleep(0.005)
        assert child.returncode == 0
        return SimpleNamespace(seconds=time.perf_counter() - start, mib=peak / 2**20)

    return run


@pytest.fixture
def command(process):
    return lambda *words: process(Path(sys.executable).with_name("bench"), *map(str, words))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("against the peers")
    for line in LINES:
        terminalreporter.write_line(line)
