import math
import re
from dataclasses import replace

import pytest

from warpcheck.report.html_charts import LEFT, LEVELS, RIGHT, charts


def starts(path):
    """Where each box begins, as a share of the chart's width."""
    return [(float(x) - LEFT) / (RIGHT - LEFT) for x in re.findall(r"M([\d.]+)", path)]


def test_a_chunks_edge_shows_at_its_index(finding):
    error_map, profile = charts(finding.diagnostics)
    for chart in (error_map, profile):
        assert chart.across == "seq_len"
        assert starts(chart.paths[LEVELS.index("beyond")]) == [pytest.approx(16 / 17, abs=0.01)]
    assert len(starts(profile.paths[0])) == 16


def test_the_sequence_axis_comes_first_and_the_longer_axis_runs_across(finding):
    error = replace(
        finding.diagnostics,
        shape=(3, 2),
        axes=("channels", "time"),
        profiles=((0, 0, math.inf), (0, math.nan)),
        map=((0, 0), (0, 0), (0, 1e30)),
    )
    error_map, *profiles = charts(error)
    assert [chart.across for chart in (error_map, *profiles)] == ["channels", "time", "channels"]
    assert starts(error_map.paths[LEVELS.index("NaN or Inf")]) == [pytest.approx(2 / 3, abs=0.01)]
    assert not any(re.search("nan|inf", path) for chart in profiles for path in chart.paths.values())


@pytest.mark.parametrize(
    "change", [{"shape": (), "axes": (), "profiles": ()}, {"map_axes": (0, 7)}, {"profiles": ((), ())}]
)
def test_a_scalar_or_damaged_data_has_no_chart(finding, change):
    assert charts(replace(finding.diagnostics, **change)) == []
