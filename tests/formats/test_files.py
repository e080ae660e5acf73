"""Every form in which a pair arrives loads as the clean file does, and a broken one is blamed rightly."""

import codecs
import inspect
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from warpcheck.formats.explain import explain
from warpcheck.formats.load import is_gate_file, load_kernel, load_subjects
from warpcheck.model import errors
from warpcheck.model.errors import BrokenKernel, BrokenReference, SpaceError, WarpcheckError
from warpcheck.model.space import Rules
from warpcheck.toolchain import failures

REFERENCE = """\
import torch
def factor(): return 2
class Model(torch.nn.Module):
    def forward(self, x):
        return x * factor()
rows = 12
def get_inputs(): return [torch.rand(rows)]
def get_init_inputs(): return []
"""
KERNEL = """\
import torch
class ModelNew(torch.nn.Module):
    def forward(self, x):
        return x * 3  # größer
"""
PAIR = REFERENCE + KERNEL
REDEFINITIONS = (
    "import math\nrows = 5\ndef factor(): return 7\ndef get_inputs(): return []\nModel = ModelNew\n"
)
REPLY = f"""\
<think>A draft:
```python
class ModelNew(broken
```
</think>
It's slow in this line:
```python
x = x * factor()
```
1. The reference:
   ```python
{textwrap.indent(REFERENCE, "   ")}   ```
```cpp
__global__ void k() {{}}
```
```
{KERNEL}```
Use it so:
```python
print(ModelNew()(missing))
```
"""
TARGETS = """\
import warpcheck as wc
space = wc.Space(dims={"n": 4}, inputs={"x": wc.tensor("n")})
first = wc.Target(reference=abs, kernel=abs, space=space)
second = wc.Target(reference=abs, kernel=round, space=space)
"""


def assert_is_the_clean_pair(address):
    (subject,) = load_subjects(address)
    reference, kernel = load_kernel(address)
    assert Rules(subject.target.space).nominal == {"rows": 12}
    assert [side()(torch.ones(1)).item() for side in (subject.target.reference, reference, kernel)] == [
        2,
        2,
        3,
    ]


FORMS = {
    "clean": PAIR,
    "utf-8 mark and CRLF": codecs.BOM_UTF8 + PAIR.replace("\n", "\r\n").encode(),
    "two marks": b"".join(half.encode("utf-8-sig") for half in (REFERENCE, KERNEL)),
    "CR": PAIR.replace("\n", "\r").encode(),
    "utf-16": PAIR.encode("utf-16"),
    "utf-16, big-endian, with CRLF": ("\ufeff" + PAIR.replace("\n", "\r\n")).encode("utf-16-be"),
    "utf-32": PAIR.encode("utf-32"),
    "windows-1252": PAIR.encode("cp1252"),
    "windows-1252 names": PAIR.replace("factor", "größe").encode("cp1252"),
    "windows-1252 no-break spaces": PAIR.replace("    ", "\xa0" * 4).encode("cp1252"),
    "windows-1252 after a utf-8 mark": REFERENCE.encode("utf-8-sig") + KERNEL.encode("cp1252"),
    "windows-1251": PAIR.replace("größer", "больше").encode("cp1251"),
    "gbk": PAIR.replace("größer", "线程块").encode("gbk"),
    "declared gbk names": ("# coding: gbk\n" + PAIR.replace("größer", "").replace("factor", "线程块")).encode(
        "gbk"
    ),
    "declared shift-jis strings": (
        "#!/usr/bin/env python\n# -*- coding: shift_jis -*-\n" + PAIR.replace("3  # größer", "len('表示表')")
    ).encode("shift_jis"),
    "declared latin-1 strings": (
        "# coding: latin-1\n" + PAIR.replace("3  # größer", "ord('\x83') % 128")
    ).encode("latin-1"),
    "a coding line that does not fit": ("# coding: ascii\n" + PAIR.replace("factor", "größe")).encode(),
    "an unknown coding": "# coding: unheard-of\n" + PAIR,
    "a coding that gives no text": "# coding: hex\n" + PAIR,
    "shift-jis in a reply": REPLY.replace("größer", "カーネル、ュ").encode("cp932"),
    "no-break spaces": PAIR.replace("    ", "\xa0" * 4),
    "reply": REPLY,
    "unclosed fence": f"Here it is:\n```python\n{PAIR}",
    "kernel first": KERNEL + REFERENCE,
    "ModelNew twice": REFERENCE + "class ModelNew: pass\n" + KERNEL,
    "redefinitions": PAIR + REDEFINITIONS,
    "future import": REFERENCE + "from __future__ import annotations\n" + KERNEL,
    "main block": PAIR + "if __name__ == '__main__':\n    rows = 1\n    raise SystemExit\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_one_file(save, form):
    address = save(FORMS[form], "a folder/my pair.txt")
    assert_is_the_clean_pair(address)
    assert is_gate_file(address.file)
    assert load_subjects(address)[0].name == "my pair"


@pytest.mark.parametrize(
    "kernel",
    [KERNEL, KERNEL + REDEFINITIONS, KERNEL.removeprefix("import torch\n"), f"So:\n```py\n{KERNEL}```"],
)
def test_two_files(save, kernel):
    address = save(REFERENCE + "import os\nraise SystemExit('its own kernel half')", kernel=kernel)
    assert_is_the_clean_pair(address)
    assert load_subjects(address)[0].name == "kernel"


def test_text_with_no_file_still_has_source_for_triton_to_read(save, tmp_path):
    address = replace(save(""), file=tmp_path / "a.py", kernel_file=tmp_path / "b.py")
    address = replace(address, source=REFERENCE, kernel_source=f"So:\n```python\n{KERNEL}```")
    assert_is_the_clean_pair(address)
    assert "x * 3" in inspect.getsource(load_kernel(address)[1].forward)


@pytest.mark.parametrize(
    ("sibling", "pair"),
    [
        ("rows = 12", PAIR.replace("rows = 12", "from beside import rows")),
        (REFERENCE, "from beside import Model, get_inputs, get_init_inputs\n" + KERNEL),
        (REFERENCE, "from beside import *\n" + KERNEL),
        (KERNEL, REFERENCE + "from beside import ModelNew"),
    ],
)
def test_sibling_modules(save, sibling, pair):
    save(sibling, "folder/beside.py")
    assert_is_the_clean_pair(save(pair, "folder/pair.py"))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("import torch\nclass ModelNew(:\n", r"pair.py:10: syntax error"),
        ('source = """\nint x;\n', r"pair.py:9: syntax error: unterminated"),
        ("import no_such_module", r"pair.py:9: .*imports `no_such_module`"),
        ("import sys\nsys.exit(3)", r"pair.py:10: .*exits, with status 3"),
        ("size = 1 // 0\n" + KERNEL, r"pair.py:9: .*ZeroDivisionError"),
        ("return 1", r"pair.py:9: .*syntax error"),
        ("", r"pair.py: it defines no `ModelNew`"),
        ("ModelNew = None", r"`ModelNew` is NoneType"),
    ],
)
def test_a_broken_kernel_leaves_the_reference_alone(save, kernel, message):
    address = save(REFERENCE + kernel)
    assert Rules(load_subjects(address)[0].target.space).nominal == {"rows": 12}
    with pytest.raises(BrokenKernel, match=message):
        load_kernel(address)


@pytest.mark.parametrize(("kernel", "message"), [(" \n", "empty"), (b"\x7fELF\0\0", "binary")])
def test_a_kernel_file_with_no_code(save, kernel, message):
    with pytest.raises(BrokenKernel, match=f"kernel.py: .*{message}"):
        load_kernel(save(REFERENCE, kernel=kernel))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x * factor()", "x * (", r"pair.py:5: syntax error"),
        ("return []", "return [", r"pair.py:8: syntax error"),
        ("x * factor()", "x * oops", r"pair.py:5: .*NameError"),
        ("x * factor()", "x.view(5, -1)", r"pair.py:5: .*own inputs: RuntimeError"),
        ("def factor(): return 2", "from nowhere import factor", r"pair.py:2: .*imports `nowhere`"),
        ("rows = 12", "rows = exit(4)", r"pair.py:6: .*exits"),
        ("(rows)", "(popcorn_pri.make_graph(rows))", r"pair.py:7: .*popcorn_pri.make_graph"),
        ("[torch.rand(rows)]", "None", "`get_inputs` returns NoneType"),
        ("class Model(", "class Other(", "defines no `Model`"),
        ("def get_inputs", "def inputs", "defines no `get_inputs`"),
        (PAIR, "", "pair.py: the file is empty"),
        (PAIR, "\0\1", "pair.py: this is a binary file"),
        (PAIR, "Sorry, I can't write that.", "pair.py:1: syntax error"),
    ],
)
def test_a_broken_reference(save, old, new, message):
    with pytest.raises(BrokenReference, match=message):
        load_subjects(save(PAIR.replace(old, new)))


def test_a_line_in_a_reply_is_the_line_in_the_file(save):
    reply = REPLY.replace("x * 3", "x * (")
    line = next(number for number, text in enumerate(reply.split("\n"), 1) if "x * (" in text)
    with pytest.raises(BrokenKernel, match=f"pair.py:{line}: syntax error"):
        load_kernel(save(reply))


@pytest.mark.parametrize("error", ["BrokenKernel", "Unsupported"])
@pytest.mark.parametrize("afterwards", ["", "extension.run"])
def test_a_failed_build_counts_though_the_file_catches_it(save, monkeypatch, error, afterwards):
    monkeypatch.setattr(failures, "_last", None)
    kernel = f"""
from warpcheck.toolchain.failures import recording_failure
from warpcheck.model import errors
try:
    with recording_failure():
        raise errors.{error}("the build's own words")
except Exception:
    extension = None
{afterwards}
{KERNEL}"""
    with pytest.raises(getattr(errors, error), match="the build's own words"):
        load_kernel(save(REFERENCE, kernel=kernel))


def test_a_source_named_by_a_relative_path_is_found_beside_the_file(save):
    save("// beside", "a folder/op.cu")
    before = Path.cwd()
    assert_is_the_clean_pair(save(PAIR + "assert open('op.cu').read() == '// beside'", "a folder/pair.py"))
    assert Path.cwd() == before


def test_a_missing_file(save, tmp_path):
    with pytest.raises(WarpcheckError, match=r"cannot read .*gone.py: No such file"):
        load_subjects(replace(save(""), file=tmp_path / "gone.py"))


def test_a_file_of_targets(save):
    address = save(TARGETS)
    assert [subject.name for subject in load_subjects(address)] == ["first", "second"]
    assert load_kernel(replace(address, name="second")) == (abs, round)
    with pytest.raises(WarpcheckError, match="no target `third`, only: first, second"):
        load_subjects(replace(address, name="third"))
    with pytest.raises(SpaceError, match=r"pair.py:2: input `x` uses `m`"):
        load_subjects(save(TARGETS.replace('tensor("n")', 'tensor("m")')))
    with pytest.raises(WarpcheckError, match="defines neither"):
        load_subjects(save("x = 1"))


def test_targets_in_lists_and_dicts_are_checked_once_each(save):
    address = save(
        TARGETS + "def make(kernel): return wc.Target(reference=abs, kernel=kernel, space=space)\n"
        "every = [first, make(int)]\nby_name = {'a/b': (make(str),), float: make(float)}"
    )
    names = [subject.name for subject in load_subjects(address)]
    assert names == ["first", "second", "every-1", "by_name-a_b-0", "by_name-float"]
    assert load_kernel(replace(address, name="by_name-float")) == (abs, float)


def test_an_explained_space_still_loads_in_another_clone(save, tmp_path, monkeypatch):
    first, second = tmp_path / "first", tmp_path / "second"
    address = replace(save(PAIR, "first/pairs/pair.py"), root=first)
    assert repr(str(address.file)) in explain(address)
    with monkeypatch.context() as inside:
        inside.chdir(first)
        saved = save(explain(address), "first/fuzz/saved.py")
    first.rename(second)
    (subject,) = load_subjects(replace(saved, root=second, file=second / "fuzz/saved.py"))
    assert subject.target.kernel()(torch.ones(1)).item() == 3


def test_explain_gives_a_file_of_targets_with_the_same_space(save):
    address = save(PAIR.replace("torch.rand(rows)", "torch.arange(rows).float()"), "1 odd-name.py")
    (inferred,), (saved,) = load_subjects(address), load_subjects(save(explain(address), "saved.py"))
    rules = Rules(saved.target.space)
    assert rules.dims == Rules(inferred.target.space).dims
    assert rules.tensors["x"].transform(torch.empty(3), rows=3).tolist() == [0, 1, 2]
    assert saved.target.kernel()(torch.ones(1)).item() == 3


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("scan.py", TARGETS, True),
        ("scan.py", TARGETS + "def (", True),
        ("scan.py", "from helpers import make\nscan = make(3)", True),
        ("scan.py", "from warpcheck import Target as T\nscan = T()", True),
        ("scan.py", REFERENCE, True),
        ("scan.py", "import warpcheck as wc\ndef make(): return wc.Target()", False),
        ("scan.py", "import warpcheck as wc\nspace = wc.Space()", False),
        ("scan.py", "class Model: pass", False),
        ("scan.py", "\n", True),
        ("scan.py", KERNEL, True),
        ("imported.py", KERNEL, False),
        ("named.py", REFERENCE, False),
        ("imported.py", PAIR, True),
        ("__init__.py", "", False),
        ("__init__.py", TARGETS, True),
        ("test_scan.py", TARGETS, True),
        ("test_scan.py", PAIR, True),
        ("test_scan.py", REFERENCE + "from pair import ModelNew", False),
        ("test_scan.py", "wc = pytest.importorskip('warpcheck')\nscan = wc.Target()", True),
        ("test_scan.py", "import warpcheck as wc\ndef test_it(): wc.Target()", False),
        ("test_scan.py", "import helpers\nsizes = helpers.sizes()", False),
        ("scan.py", "from helpers import *\nscans = list(map(make, [3]))", True),
        ("scan.py", "import package\nscan = package.again()", True),
        ("scan.py", "from helpers import make\nclass Model: pass\nscan = make(Model)", True),
        ("scan.py", "from package.inner import base\nscan = replace(base, kernel=abs)", True),
        ("scan.py", "from package.inner import base", True),
        ("scan.py", "from package import again\nfrom warpcheck import Target", False),
        ("scan.py", "import warpcheck, installed\nscan = installed.make(kernel=f, reference=g)", True),
        ("scan.py", "from boofuzz import Target\nscan = Target()", False),
        ("conftest.py", TARGETS, False),
        ("README.md", REPLY, False),
        ("notes.txt", "Nothing here.", False),
    ],
)
def test_which_files_are_part_of_the_gate(save, name, text, expected):
    save("import warpcheck as wc\ndef make(n): return wc.Target()\ndef sizes(): pass", "helpers.py")
    save("from .inner import again", "src/package/__init__.py")
    save("import helpers\ndef again(): return helpers.make(1)\nbase = again()", "src/package/inner.py")
    save("from imported import ModelNew\npair = wc.PairFile('fuzz/named.py')", "fuzz/user.py")
    assert is_gate_file(save(text, f"fuzz/{name}").file) is expected


def test_inferring_a_space_does_not_import_torchs_compiler(check, write):
    watching = "import sys\n" + REFERENCE.replace(
        "return x * factor()", "assert 'torch._dynamo' not in sys.modules\n        return x * factor()"
    )
    result = check(write("op.py", watching + KERNEL.replace("3", "2")), pytorch=True, cases=5)
    assert result.tally.counts["judged"] >= 5
