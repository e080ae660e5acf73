"""Peak memory in each tenth of a check that is ten times as long as usual.

python -m benchmarks.long_run FILE [OPTIONS OF check]
"""

import json
import subprocess
import sys
from tempfile import TemporaryDirectory

import psutil

from benchmarks.memory import peaks, sampling
from warpcheck.execution.devices import choose_device
from warpcheck.model.settings import DEFAULT_CASES

TIMES = 10


def main() -> None:
    if not sys.argv[1:]:
        sys.exit(__doc__)
    cases = TIMES * DEFAULT_CASES[choose_device("auto")[0]]
    with TemporaryDirectory() as reports:
        options = [f"--cases={cases}", f"--reports={reports}", "--seed=0", "--json", *sys.argv[1:]]
        check = psutil.Popen([sys.executable, "-m", "warpcheck", "check", *options], stdout=subprocess.PIPE)
        with sampling(lambda: [check]) as samples:
            result = json.loads(check.communicate()[0])
    print(
        f"{result['target']} on {result['device']}: {result['verdict']}, {result['cases']['judged']:,} cases"
    )
    for tenth in range(TIMES):
        if own := samples[tenth * len(samples) // TIMES : (tenth + 1) * len(samples) // TIMES]:
            print(f"{tenth + 1:3}: {peaks(own)}")


if __name__ == "__main__":
    main()
