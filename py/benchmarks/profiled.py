"""Runs a program of `programs.py` and prints where its threads spent their CPU time."""

import cProfile
import pstats
import sys
import threading
import time

import programs

# From Python 3.12, there can be only one profiler, and it sees every thread.
PER_THREAD = sys.version_info < (3, 12)
profilers = []


def profile_this_thread(*event: object) -> None:
    profiler = cProfile.Profile(time.thread_time if PER_THREAD else time.process_time)
    profilers.append(profiler)
    profiler.enable()


class Snapshot:
    """A profiler's finished calls. Stopping it instead would time another thread's open calls by this one's clock."""

    def __init__(self, profiler: cProfile.Profile) -> None:
        profiler.snapshot_stats()
        self.stats = profiler.stats

    def create_stats(self) -> None:
        pass


if __name__ == "__main__":
    if PER_THREAD:
        threading.setprofile(profile_this_thread)
    profile_this_thread()
    programs.main(*sys.argv[1:])
    profilers[0].disable()
    snapshots = [snapshot for snapshot in map(Snapshot, profilers) if snapshot.stats]
    stats = pstats.Stats(*snapshots, stream=sys.stderr).strip_dirs()
    stats.sort_stats("tottime").print_stats(30)
    stats.sort_stats("cumulative").print_stats(30)
