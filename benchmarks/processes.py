"""The time and the memory of a Python process. Linux only."""

import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    #: The peak of what the process allocates (RssAnon), which leaves out the pages of mapped files.
    megabytes: float


def cost_of(*arguments: object, **options) -> Cost:
    """Run ``python *arguments`` with Popen's ``options``. A server is stopped once its page has answered."""
    command = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    cpu_start = _cpu_of_children()
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(_follow, process)
            while not waiting.done():
                lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
                peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))])
                time.sleep(0.02)
        seconds = time.perf_counter() - start
        served = waiting.result()
    if process.returncode and not served:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(seconds, _cpu_of_children() - cpu_start, peak * 1024 / 1e6)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _follow(process: subprocess.Popen) -> bool:
    """Read the output to its end, or to the address of a page, which is fetched. Say if there was one."""
    for line in process.stdout:
        if line.startswith("http://127.0.0.1:"):
            try:
                with urlopen(line.strip()) as page:
                    page.read()
            finally:
                process.kill()
            return True
    return False
