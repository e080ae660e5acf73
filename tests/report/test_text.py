"""What each output shows, and that a user's text stays text in it."""

import ast
import io
import os
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

from markdown_it import MarkdownIt

from warpcheck.model.events import Progress
from warpcheck.model.result import Result
from warpcheck.report import html, terminal
from warpcheck.report.findings import finding_text
from warpcheck.report.html_contents import Contents, Entry
from warpcheck.report.markdown import markdown_summary
from warpcheck.report.results import result_text
from warpcheck.report.script import script_header

ODD = "</pre>\"'><img src=x> [red]{{ 7*7 }} *b* _i_ a_b | ]]> &amp;\n```\n# big\r\x1b[2J\x00\udc80\uffff"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, [name for name, _ in attrs]))

    def handle_data(self, data):
        self.text += data


def result_with(text, finding):
    diagnostics = replace(finding.diagnostics, output=text, axes=(text, text))
    words = dict.fromkeys(["target", "title", "message", "device", "accepted", "path"], text)
    found = replace(finding, **words, arguments={text: text}, lines=(text,), diagnostics=diagnostics)
    return Result(
        target=text, device="cuda", device_label=text, seed=0, findings=[found], notes=[text], problems=[text]
    )


def test_a_failure_reads_like_this(finding, format_1, monkeypatch):
    monkeypatch.chdir(format_1.resolve())
    assert finding_text(finding).splitlines() == [
        "FAIL running_sum: wrong values when seq_len is 17    mismatch · declared · emulator",
        "",
        "  smallest case   batch=1 seq_len=17, float32",
        "                  x: shape (1, 17), contiguous",
        "  passes when     seq_len is 5",
        "  wrong           1 of 17 elements, first at seq_len=16",
        "  worst           out[0, 16] = -2.3792, expected -4.2702 ± 5.2e-05 (37,000 times the bound)",
        "  reference       float32 PyTorch is off by 7.2e-08 here",
        "  recurs          5 of 5 runs",
        "",
        "  warpcheck replay reports/running_sum/mismatch-cd17cf",
    ]


def test_no_line_is_a_workflow_command_however_it_is_wrapped(finding):
    text = "::error::a\n\t::stop-commands::b\u2028::c:: ##[error]" + " ::error::d" * 30
    result = result_with(text, finding)
    result.tally.counts["judged"], result.tally.reasons[text] = 1, 1
    shown = result_text(result)
    assert "\\::error::d" in shown and "##[" not in shown
    assert not any(line.lstrip().startswith("::") for line in shown.split("\n"))


def test_html_has_the_same_tags_whatever_the_text(finding):
    def page(text):
        result = result_with(text, finding)
        return html.render(Contents([Entry(text, result, result.findings)], [text], is_sweep=True), text)

    odd = Page(page(ODD).encode().decode())
    assert odd.tags == Page(page("plain")).tags
    assert ODD.partition("\n")[0] in odd.text and "\x1b" not in odd.text


def test_markdown_has_the_same_tags_whatever_the_text(finding):
    def page(text):
        return Page(MarkdownIt().enable("table").render(markdown_summary([result_with(text, finding)])))

    assert page(ODD).tags == page("plain").tags
    assert ODD.partition("\n")[0] in page(ODD).text


def test_the_text_can_neither_steer_a_terminal_nor_break_xml(finding, capsys):
    text = result_text(result_with(ODD, finding))
    terminal.show(text)
    shown = capsys.readouterr().out
    assert "[red]" in shown and "\\x1b[2J" in shown and not {"\x1b", "\r", "\x00"} & set(shown)
    element = ElementTree.Element("failure")
    element.text = text
    assert ElementTree.fromstring(ElementTree.tostring(element)).text == text


def test_a_scripts_opening_is_only_comments(finding):
    assert ast.parse(script_header(result_with(ODD, finding).findings[0])).body == []


def test_progress_shows_on_a_terminal_only(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(os, "environ", {"TERM": "xterm"})
    for stream in (Terminal(), io.StringIO()):
        monkeypatch.setattr("sys.stderr", stream)
        with terminal.progress() as listen:
            listen(Progress("[red]scan", "shrinking", 1200))
        assert ("[red]scan: shrinking (1,200 cases" in stream.getvalue()) == stream.isatty()
        assert bool(stream.getvalue()) == stream.isatty()
