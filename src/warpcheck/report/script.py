"""The comment that opens an exported script: the finding, and how to see it again."""

from dataclasses import replace

from warpcheck.model.finding import Finding
from warpcheck.model.probes.registry import probe_of
from warpcheck.model.vocabulary import Kind, Trigger
from warpcheck.report.findings import finding_text
from warpcheck.store.failures import SCRIPT

_UNDER_SANITIZER = "PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool {tool} python " + SCRIPT


def _emulator_flags(finding: Finding) -> str:
    conditions = probe_of(finding.case).conditions(finding.case)
    if conditions.schedule != "forward":
        return f" --schedule {conditions.schedule}"
    if conditions.guard != "after":
        return f" --guard {conditions.guard}"
    return " --races" if Trigger.SCHEDULE in finding.triggers else ""


def script_header(finding: Finding) -> str:
    lines = [
        "Exported by warpcheck. It raises while the fault is there.",
        "",
        *finding_text(replace(finding, path=None)).splitlines(),
        "",
        f"Run it with:    python {SCRIPT}",
    ]
    if finding.kind is Kind.OUT_OF_BOUNDS or Trigger.SCHEDULE in finding.triggers:
        tool = "memcheck" if finding.kind is Kind.OUT_OF_BOUNDS else "racecheck"
        lines.append(f"A GPU may hide this fault, unless run as:  {_UNDER_SANITIZER.format(tool=tool)}")
    if finding.kind is Kind.NO_KERNEL:
        lines[0] = "Exported by warpcheck. The values are right; a profiler shows that PyTorch computes them."
    lines.append(f"Without a GPU:  warpcheck emulate {SCRIPT}{_emulator_flags(finding)}")
    return "".join(f"# {line}".rstrip() + "\n" for line in lines)
