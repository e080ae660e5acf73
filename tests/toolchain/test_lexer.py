import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpcheck.toolchain.lexer import Tokens, directives, macros, masked

PIECES = [*"\"'\\\n\r #/*<>(){}é1.eR", "//", 'R"x(', ')x"', "define"]


@settings(max_examples=500, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_tokens_and_the_masked_text_agree_and_keep_their_offsets(text):
    tokens, code = Tokens(text), masked(text)
    assert str(tokens) == text and len(code) == len(text)
    for token in tokens:
        is_literal = len(token.text) > 1 and token.text[-1] in "\"'"
        expected = " " * len(token.text) if is_literal else token.text
        assert text.startswith(token.text, token.offset) and code.startswith(expected, token.offset)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("a /* { */ b // }\nc", "a b c"),
        ("a // continued \\\r\n { \nb", "a b"),
        ('a "\\" // {" b', "a b"),
        ('a R"x( )" \n{ )x" b', "a b"),
        ("1'000 + f(2'000)", "1'000 + f(2'000)"),
        ("case'{': u8'}'", "case : u8"),
    ],
)
def test_comments_and_literals_are_masked(text, code):
    assert " ".join(masked(text).split()) == code


@pytest.mark.parametrize("gap", [" ", "\\\n", "\\\r\n", "/*\n*/"])
def test_a_directive_ends_at_the_first_real_line_break(gap):
    text = f'/*\n#define HIDDEN\n*/\n#define A 1 {gap} + 2\nR"(\n#define QUOTED\n)";'
    assert len(directives(text)) == 1 and [name for name, _ in macros(text)] == ["A"]
    assert "".join(token.text for token in Tokens(text) if token.directive == 0) == "#defineA1+2"
