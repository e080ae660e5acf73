import pytest

from warpcheck.builds.tools import compile_text, find_cxx
from warpcheck.core.errors import BrokenKernel, WarpcheckError


@pytest.mark.parametrize(
    ("header", "blames_kernel"), [("cusparse.h", False), ("Python.h", False), ("cusparse_fused.h", True)]
)
def test_a_header_that_the_machine_lacks_is_not_the_kernels_fault(tmp_path, header, blames_kernel):
    with pytest.raises((BrokenKernel, WarpcheckError), match=header) as raised:
        compile_text([find_cxx(), "-nostdinc", f"-I{tmp_path}"], f"#include <{header}>", tmp_path / "a.cpp")
    assert isinstance(raised.value, BrokenKernel) == blames_kernel
