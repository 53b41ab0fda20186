import pytest

from htmtwin.errors import InputError
from htmtwin.sweep.grid import read_grid

FOUR = [{"pooler.n": n, "memory.bits": bits} for n in (2, 3) for bits in (4, 8)]


@pytest.fixture
def grid(tmp_path):
    def read(content, *options):
        path = tmp_path / "my grid é.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_grid(path, options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "pooler.n: [2, 3]\nmemory.bits: [4, 8]\n",
        "pooler:\n  n:\n  - 2\n  - 3\nmemory: {bits: [4, 8]}\n",
        "# title\r\n\r\nPooler.N: 2, 3\r\nMEMORY.bits: [4, 8,]\r\n".encode("utf-8-sig"),
        "pooler.n: [2, 3]\nmemory.bits: [4, 8]\n".encode("utf-16"),
        '{"pooler.n": [2, 3], "memory.bits": [4, 8]}',
    ],
)
def test_a_grid_reads_the_same_however_it_is_typed(grid, content):
    assert grid(content) == FOUR


def test_options_multiply_with_each_other_and_with_the_file(grid):
    assert read_grid(None, ["pooler.n=2,3", "memory.bits=[4, 8]"]) == FOUR
    assert grid("pooler.n: [2, 3]", "memory.bits=4,8") == FOUR
    assert read_grid(None, ["pooler.branches=[4,4],[8,2]"]) == [
        {"pooler.branches": [4, 4]},
        {"pooler.branches": [8, 2]},
    ]


def test_keys_in_a_listed_mapping_move_together(grid):
    assert grid("pooler: [{n: 2, m: 2}, {n: 4, m: [1, 3]}]\nclasses: 5") == [
        {"pooler.n": 2, "pooler.m": 2, "classes": 5},
        {"pooler.n": 4, "pooler.m": 1, "classes": 5},
        {"pooler.n": 4, "pooler.m": 3, "classes": 5},
    ]


def aliases(first, level):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {level.replace('@', f'*a{n} ')}\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a grid maps design keys to lists of values"),
        ("- 2\n- 3", "a grid maps design keys to lists of values"),
        ("pooler.n:", "pooler.n has no values"),
        ("pooler.n: []", "pooler.n has no values"),
        ("pooler.gamma: [0,3, 0,5]", "pooler.gamma=0 is listed twice .commas separate values"),
        ("pooler.n: [2]\npooler: {N: [3]}", "pooler.n is given twice"),
        ("pooler.n: [2, 3", "line 1"),
        ("a: &a {b: *a}", "contains itself"),
        ("".join(f"key{n}: [1, 2]\n" for n in range(60)), "past the limit of 10,000 points"),
        (aliases("[1, 2]", "[[@, @]]"), "past the limit of 100,000 items"),
        (aliases("1", "{x: @, y: @}"), "past the limit of 200 keys"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_grid_is_refused_with_its_cause(grid, content, message):
    with pytest.raises(InputError, match=message):
        grid(content)
