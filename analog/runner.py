"""Simulating benches in worker processes.

ngspice's library holds one circuit at a time, cannot be interrupted and may crash, so it stays out of the caller.
"""

import signal
from collections import deque
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from htmtwin.analog.netlist import Bench, SimulationFailed, Waves
from htmtwin.analog.spice import simulate
from htmtwin.errors import InputError
from htmtwin.progress import progress_bar
from htmtwin.tools import ngspice_library


def simulate_all(benches: Mapping[str, Bench], jobs: int | None = None) -> dict[str, Waves | SimulationFailed]:
    """Each bench's waves, or why there are none. They start in the order given, `jobs` at a time."""
    ngspice_library()
    workers = min(jobs or cpu_count(), len(benches))
    ignore_interrupt = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    pool = ProcessPoolExecutor(workers, env={"OMP_NUM_THREADS": "1"}, **ignore_interrupt)
    results: dict[str, Waves | SimulationFailed] = {}
    waiting, running = deque(benches), dict[Future[Waves], str]()
    try:
        with progress_bar("ngspice", len(benches), "bench") as bar:
            while waiting or running:
                # No more than can start, because loky prints a traceback if it is killed with work still queued.
                while waiting and len(running) < workers:
                    running[pool.submit(simulate, benches[waiting[0]])] = waiting[0]
                    waiting.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    error = future.exception()
                    results[running.pop(future)] = error if isinstance(error, SimulationFailed) else future.result()
                    bar.update()
    except BrokenProcessPool:
        crash = SimulationFailed("an ngspice process crashed before this was done")
        results = dict.fromkeys(benches, crash) | results
    finally:
        pool.shutdown(kill_workers=True)
    return {name: results[name] for name in benches}


def simulate_one(bench: Bench) -> Waves:
    """One bench's waves, for a measurement that has no verdict to fail."""
    result = simulate_all({bench.title: bench})[bench.title]
    if isinstance(result, SimulationFailed):
        raise InputError(f"ngspice could not simulate this design: {result}")
    return result
