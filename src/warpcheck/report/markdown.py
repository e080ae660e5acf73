"""The gate's results as a Markdown job summary."""

import re
from collections.abc import Sequence

from warpcheck.model.result import Result
from warpcheck.report.findings import finding_text, plain
from warpcheck.report.results import finding_counts, summary_text

_MARKUP = re.compile(r"[^A-Za-z0-9 ,_]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")


def _text(words: str) -> str:
    """Character references keep users' text from being read as Markdown or HTML."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", plain(words))


def _block(words: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", words))])
    return f"{fence}text\n{words}\n{fence}"


def markdown_summary(results: Sequence[Result]) -> str:
    lines = [
        "## warpcheck",
        "",
        "| Target | Verdict | Device | Judged | Failures | Warnings | Accepted |",
        "|" + " --- |" * 7,
    ]
    for result in results:
        cells = [_text(result.target), f"**{result.verdict}**", _text(result.device_label)]
        cells += [f"{count:,}" for count in (result.tally.counts["judged"], *finding_counts(result))]
        lines.append(f"| {' | '.join(cells)} |")
    for result in results:
        blocks = [*map(finding_text, result.findings), summary_text(result)]
        lines += ["", f"### {_text(result.target)}", *(f"\n{_block(block)}" for block in blocks)]
    return "\n".join(lines) + "\n"
