import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpcheck.toolchain.decoding import decode
from warpcheck.toolchain.keys import local_headers
from warpcheck.toolchain.origins import file_source
from warpcheck.toolchain.request import BuildRequest

SOURCE = "#define TILE \\\n  16\n// größer, 5 µs, 3 €\n__global__ void k() {}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_cuda_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (path := tmp_path / "k.cu").write_text(SOURCE, encoding=encoding, newline=newline)
    assert file_source(path).text == f'#line 1 "{path}"\n{SOURCE}'


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"a =\n\xa0éÃ©±µ─→∑²线程", 'encoding="cp1252"'])).map("".join))
def test_valid_utf_8_is_never_taken_for_a_code_page(text):
    assert decode(text.encode()) == text


def test_an_include_after_a_byte_order_mark_is_part_of_the_cache_key(tmp_path):
    (tmp_path / "k.cu").write_text('#include "outer.h"\n')
    (tmp_path / "outer.h").write_text('#include "inner.h"\n', encoding="utf-8-sig")
    (tmp_path / "inner.h").write_text("int n;")
    assert b"int n;" in local_headers(BuildRequest(sources=(file_source(tmp_path / "k.cu"),)))
