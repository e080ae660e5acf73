"""Times torch's own `load_inline` on new pair files, against warpcheck's way to their first judged case.

    python -m benchmarks.build_time FILE... [--jobs N]

Needs a GPU. Each side has a new process, with torch already imported and no library cached. warpcheck's
header cache is warm. Where cuobjdump is installed, the two builds' machine code is compared.
"""

import argparse
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WARM_UP = """
from torch.utils.cpp_extension import load_inline
load_inline("warm_up", "", "__global__ void nothing() {}", functions=[])
"""


def import_once(file: str, route: str) -> None:
    """Prints the seconds that it took, then the libraries that it loaded."""
    import torch.utils.cpp_extension

    torch.cuda.init()
    if route == "warpcheck":
        from warpcheck.toolchain.intercept import build_extensions_with
        from warpcheck.toolchain.nvcc import NvccToolchain

        build_extensions_with(NvccToolchain())
    start = time.perf_counter()
    runpy.run_path(file)
    seconds = time.perf_counter() - start
    folder = os.environ["WARPCHECK_CACHE" if route == "warpcheck" else "TORCH_EXTENSIONS_DIR"]
    libraries = set(re.findall(rf"{re.escape(folder)}.*\.so", Path("/proc/self/maps").read_text()))
    print("", seconds, "\t".join(sorted(libraries)), sep="\n")


def output_of(command: list[str], scratch: Path) -> list[str]:
    folders = {
        "WARPCHECK_CACHE": str(scratch / "cache"),
        "TORCH_EXTENSIONS_DIR": tempfile.mkdtemp(dir=scratch),
    }
    done = subprocess.run(
        [sys.executable, "-m", *command], env=os.environ | folders, capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return done.stdout.splitlines()


def measure(file: Path, route: str, scratch: Path) -> tuple[float, list[str]]:
    seconds, libraries = output_of(["benchmarks.build_time", str(file), "--once", route], scratch)[-2:]
    return float(seconds), libraries.split("\t")


def first_case(file: Path, scratch: Path) -> tuple[float, list[str]]:
    seconds = output_of(["benchmarks.first_case", str(file)], scratch)[-1]
    return float(seconds), measure(file, "warpcheck", scratch)[1]


def machine_code(libraries: list[str]) -> list[list[str]]:
    """Each kernel's instructions, without its name."""
    kernels = []
    for library in libraries:
        listing = subprocess.run(["cuobjdump", "-sass", library], capture_output=True, text=True).stdout
        kernels += [re.findall(r"/\* (0x\w{16}) \*/", part) for part in listing.split("Function :")[1:]]
    return sorted(kernels)


def compare(files: list[Path], jobs: int, scratch: Path) -> None:
    (scratch / "warm_up.py").write_text(WARM_UP)
    with ThreadPoolExecutor(jobs) as pool:
        warm_up = pool.submit(measure, scratch / "warm_up.py", "warpcheck", scratch)
        theirs = list(pool.map(lambda file: measure(file, "torch", scratch), files))
        print(f"First build, with the headers to precompile: {warm_up.result()[0]:.1f} s\n")
        ours = list(pool.map(lambda file: first_case(file, scratch), files))
    print("| File | `load_inline` | First case | Faster | Machine code |\n| --- | --- | --- | --- | --- |")
    for file, (slow, their_libraries), (fast, our_libraries) in zip(files, theirs, ours, strict=True):
        verdict = "not compared"
        if shutil.which("cuobjdump") and (expected := machine_code(their_libraries)):
            verdict = "same" if machine_code(our_libraries) == expected else "differs"
        print(f"| {file.stem} | {slow:.1f} s | {fast:.1f} s | {slow / fast:.1f} times | {verdict} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="how many files to build at once")
    parser.add_argument("--once", choices=["torch", "warpcheck"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.once:
        import_once(str(options.files[0]), options.once)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(options.files, options.jobs, Path(scratch).resolve())


if __name__ == "__main__":
    main()
