"""Other people's sources. Each design here shows one number on a tap, which says what was compiled."""

import argparse
import re
from pathlib import Path

import pytest

from htmtwin import tools
from htmtwin.cli.sources import add_sources, sources_from
from htmtwin.errors import InputError
from htmtwin.sim.bench import verilator
from htmtwin.sim.bench.icarus import build_icarus
from htmtwin.sim.bench.protocol import Burst, Channel
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.bench.verilator import build_fast

CHANNELS = [Channel("out", "tap", {"valid": 1, "done": 1, "data": 8})]
both_simulators = pytest.mark.parametrize("build", [build_icarus, build_fast])


def top(body, name="htm_top"):
    ports = "input clk, input rst, output out_valid, output out_done, output [7:0] out_data"
    return f"module {name}({ports});\nassign out_valid = !rst; assign out_done = 0;\n{body}\nendmodule\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text, encoding="utf-8"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode(encoding))
        return Path(name)

    return write


def shown(build, sources):
    (scratch := Path('scr"atch')).mkdir(exist_ok=True)
    with build(sources, sources.find_top("htm_top"), CHANNELS, scratch).start() as session:
        return session.play(Burst(reset_cycles=1, settle=2)).events["out"].numbers("data")[-1]


@both_simulators
def test_a_project_as_people_keep_it(build, write, monkeypatch):
    root = 'my "rtl" $x é'
    write(f"{root}/pkg.sv", "package sizes; localparam int A = 1; endpackage\n", "utf-8-sig")
    write(f"{root}/inc/defs.svh", "`define B 0\n`define B 2 // défini deux fois\n", "latin-1")
    write(f"{root}/lib/leaf.v", '`include "near.vh"\nmodule leaf(output [7:0] y); assign y = `NEAR; endmodule\n')
    write(f"{root}/lib/near.vh", "`define NEAR 4\n")
    write(f"{root}/lib/unused.v", "this is not Verilog")
    write("rom.hex", "20\n")
    body = (
        'logic [7:0] y, rom[0:0]; leaf leaf(.y); initial $readmemh("rom.hex", rom);\n'
        "assign out_data = sizes::A + `B + y + `C + 16 * `D + rom[0];"
    )
    write(f"{root}/src/top.sv", '`include "defs.svh"\n' + top(body, "chip"))
    write(f"{root}/all.f", "+incdir+inc\n+define+C=0+D\n-y lib\n${PROJECT}/pkg.sv\nsrc/*.sv\n")
    monkeypatch.setenv("PROJECT", root)
    assert shown(build, Sources.of(filelists=[f"{root}/all.f"], top="chip", defines=["C=8"])) == 63


@both_simulators
def test_plain_verilog_may_use_the_keywords_of_systemverilog(build, write):
    assert shown(build, Sources.of(write("a.v", top("wire [7:0] byte = 5; assign out_data = byte;")))) == 5


@both_simulators
@pytest.mark.parametrize(
    ("second", "message"),
    [(top("assign out_data = 2;"), "htm_top"), ("\n\nmodule broken(;", "b.v:3"), ('`include "no.vh"\n', "no.vh")],
)
def test_no_file_is_passed_over(build, second, message, write):
    sources = Sources.of(write("a.v", top("assign out_data = 1;")), write("b.v", second))
    with pytest.raises(InputError, match=f"(?s)could not compile a.v, b.v.*{message}"):
        shown(build, sources)


def test_a_header_beside_its_file_goes_before_one_beside_another_file(write, tmp_path):
    write("a/defs.vh", "first"), write("b/defs.vh", "second")
    sources = Sources.of(*(write(f"{folder}/top.v", '`include "defs.vh"\n') for folder in "ab"))
    text = verilator._preprocess(tools.require(tools.VERILATOR), sources, tmp_path)
    assert re.findall(b"first|second", text) == [b"first", b"second"]


def test_the_cache_sees_every_change_and_no_other(write, tmp_path, monkeypatch):
    monkeypatch.setattr(verilator, "_make", lambda _, folder, *__: (folder / "model").touch())
    monkeypatch.setattr(verilator, "cache_folder", lambda: tmp_path)

    def program(folder, value="1", name="htm_top", **options):
        write(f"{folder}/inc/body.vh", f"assign out_data = {value} + `A;\n")
        path = write(f"{folder}/top.v", top('`include "body.vh"') + top("", "other"))
        sources = Sources.of(path, includes=[f"{folder}/inc"], **({"defines": ["A"]} | options))
        return verilator.compile_model(sources, name, verilator.HARNESS)

    first = program("a")
    assert program("moved") == first
    assert len({first, program("a", "2"), program("a", defines=["A=2"]), program("a", name="other")}) == 4


@pytest.mark.parametrize(
    "text",
    [
        "a.v\nsub dir/b.v\n+incdir+inc\n+define+W=8\n",
        '// the core\r\n\r\n  a.v  // first\r\n"sub dir\\b.v"\r\n# macros\r\n-I inc -DW=8',
        '/* several\nlines */ -sv +incdir+./inc+ +define+W=8 \\\n ./a.v "./sub dir//b.v" a.v',
        '-Iinc\n-D W=8\n$(HERE)/a.v\n-F "sub dir/inner.f"',
        "+timescale+1ns/1ps\na.v// first, a/b\nsub dir/b.v#second\n+incdir+$HERE//inc//headers\n+define+W=8//width",
        "-timescale=1ns/1ps --timescale 1ps/1ps\na.v/*first*/\nsub dir//b.v\n-Iinc/* headers */\n-DW=8#",
        "+libext+.v\n-incdir $HERE/inc\n-define W=8\n*.v\nsub dir/*.v",
    ],
)
@pytest.mark.parametrize("folder", [".", "rtl"])
def test_file_lists_as_people_write_them(text, folder, write, monkeypatch):
    wanted = [write(name, "").resolve() for name in ("rtl/a.v", "rtl/sub dir/b.v", "rtl/inc/c.vh")]
    write("rtl/sub dir/inner.f", "b.v")
    listed = write("rtl/all.f", text, "utf-8-sig").resolve()
    monkeypatch.setenv("HERE", str(listed.parent))
    monkeypatch.chdir(folder)
    sources = Sources.of(filelists=[listed])
    assert [path.resolve() for path in sources.files] == wanted[:2] and sources.defines == ("W=8",)
    assert [path.resolve() for path in sources.includes] == [wanted[2].parent]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nmissing.v", "all.f, line 2: there is no 'missing.v'"),
        ("a.v", "may be rtl/a.v or a.v"),
        ("$NO_SUCH_ROOT/a.v", "NO_SUCH_ROOT is not set"),
        ("-GWIDTH=3", "does not know the switch -GWIDTH=3"),
        ("-f all.f", "name itself"),
        ("-y", "needs a value"),
        ("// nothing", "no Verilog file is named"),
        ("top.vhd", "is VHDL"),
    ],
)
def test_a_file_list_that_is_wrong_or_ambiguous_is_refused(text, message, write):
    write("a.v", ""), write("rtl/a.v", ""), write("top.vhd", "")
    with pytest.raises(InputError, match=message):
        Sources.of(filelists=[write("rtl/all.f", text)])


def test_the_top_is_found_by_name(write):
    left, right = (write(f"{side}.v", f"/*\nmodule htm_top; */ module {side}_htm_top; endmodule") for side in "lr")
    assert Sources.of(left).find_top("htm_top") == "l_htm_top"
    with pytest.raises(InputError, match=r"--top \(found: l_htm_top, r_htm_top\)"):
        Sources.of(left, right).find_top("htm_top")


def test_the_options_add_up(write):
    def parse(*arguments):
        parser = argparse.ArgumentParser()
        parser.add_argument("design", nargs="?")
        add_sources(parser)
        args = parser.parse_args(arguments)
        return sources_from(args), args.design

    files = tuple(write(f"{name}.v", "") for name in "abc")
    sources, design = parse(
        "-I.", "-D", "A", "-DB=x y", "--top=t", "--verilog", "a.v", "b.v", "--verilog", "c.v", "tiny"
    )
    assert (sources, design) == (Sources(files, "t", (Path(),), ("A=1", "B=x y"), files), "tiny")
    assert parse("tiny")[0] is None
    with pytest.raises(InputError, match="name its files"):
        parse("-DA")
