import numpy as np
import pytest

from htmtwin.errors import InputError
from htmtwin.hdl.synth.liberty import Library, evaluate
from htmtwin.hdl.synth.macros import load_macros

A, B, C = 0b10101010, 0b11001100, 0b11110000
# The manner of a characterisation tool: quoted names, other units, two rails, states, and an inverted flip-flop.
LIBRARY = r"""library ("modern") { /* cell (NONE) { */
  time_unit : "1ps" ; leakage_power_unit : 1pW
  capacitive_load_unit (1.0, "ff"); nom_voltage : 0.7;
  operating_conditions ("slow") { voltage : 0.6; } default_operating_conditions : "slow";
  power_lut_template ("grid") { variable_1 : "input_transition_time"; variable_2 : "total_output_net_capacitance";
    index_1 ("1, 2"); index_2 ("1, 2, 3"); }
  cell ("FLOP") { area : 0.5; ff ("IQN", "IQNN") { clocked_on : "CLK"; next_state : "!D"; }
    leakage_power () { when : "D"; value : 10; related_pg_pin : VDD; }
    leakage_power () { when : "D"; value : 2; related_pg_pin : VSS; }
    leakage_power () { when : "!D"; value : 20; related_pg_pin : VDD; }
    pin ("CLK") { direction : "input"; capacitance : 2; rise_capacitance : 3;
      internal_power () { when : "D"; related_pg_pin : VDD; power (scalar) { values ("4"); } }
      internal_power () { when : "D"; related_pg_pin : VSS; power (scalar) { values ("2"); } }
      internal_power () { when : "!D"; related_pg_pin : VDD; rise_power (scalar) { values ("4"); } } }
    pin ("D") { direction : "input"; }
    pin ("QN") { direction : "output"; function : "IQN";
      internal_power () { related_pin : "CLK"; power ("grid") { index_1 ("10, 20"); values ( \
        "1, 2, 4", \
        "11, 12, 14"); } } }
  }
}"""
HEADER = "words,width,area_um2,read_pj,write_pj,idle_pj,leakage_nw,access_ns\n"


@pytest.mark.parametrize(
    ("function", "truth"),
    [
        ("(!((C A) + (!C B)))", ~(C & A | ~C & B)),
        ("A' * B | C", ~A & B | C),
        ("A ^ B & C", (A ^ B) & C),
        ("(A+B)'(C)", ~(A | B) & C),
        ("A & 1 | 0", A),
    ],
)
def test_functions_follow_libertys_precedence(function, truth):
    assert evaluate(function, {"A": A, "B": B, "C": C}) % 256 == truth % 256


def test_units_rails_states_and_tables():
    library = Library("modern.lib", LIBRARY)
    cell = library.cell("FLOP")
    assert (library.volts, cell.clock, cell.data, cell.outputs["QN"].truth) == (0.6, "CLK", ["D"], 0b01)
    assert cell.leakage_w * 1e12 == pytest.approx(16)
    assert np.multiply(cell.inputs["CLK"].farads, 1e15) == pytest.approx([3, 2])
    assert cell.inputs["CLK"].energy(0) * 1e15 == pytest.approx(4)
    slews, loads = np.array([10, 15, 30]) * 1e-12, np.array([2, 2.5, 4]) * 1e-15
    assert cell.outputs["QN"].energies["CLK"](slews, loads) * 1e15 == pytest.approx([2, 8, 26])
    with pytest.raises(InputError, match=r"modern\.lib: cannot read the cell FLOP"):
        Library("modern.lib", LIBRARY.replace('"11, 12, 14"', '"11"')).cell("FLOP")


def test_the_load_on_a_second_output_is_taken_at_its_least():
    third = 'variable_3 : equal_or_opposite_output_net_capacitance; index_3 ("1, 9"); index_2 ("1, 2, 3");'
    text = LIBRARY.replace('index_2 ("1, 2, 3");', third).replace('"1, 2, 4"', '"1, 0", "2, 0", "4, 0"')
    cell = Library("a.lib", text.replace('"11, 12, 14"', '"11, 0", "12, 0", "14, 0"')).cell("FLOP")
    assert cell.outputs["QN"].energies["CLK"](15e-12, 2.5e-15) * 1e15 == pytest.approx(8)


def test_a_pad_is_no_buffer():
    pins = 'pin (A) { direction : input; } pin (Y) { direction : output; function : "(A)"; }'
    cells = f"cell (PAD) {{ pad_cell : true; {pins} }} cell (BUF) {{ {pins} }}"
    assert [cell.name for cell in Library("a.lib", f"library (a) {{ {cells} }}").buffers()] == ["BUF"]


def test_the_fit_is_close_to_every_listed_macro_and_large_rams_are_banks():
    macros = load_macros()
    for row in macros.rows:
        assert macros.of_shape(int(row[0]) - 1, int(row[1])) == pytest.approx(row, rel=0.15)
    bank, large = macros.of_shape(1024, 64), macros.of_shape(1024, 128)
    assert (bank.area_um2, large.area_um2, large.read_pj) == (555_929, 2 * 555_929, 2 * bank.read_pj)
    bank, deep = macros.of_shape(2048, 8), macros.of_shape(8192, 8)
    assert (deep.area_um2, deep.access_ns) == (4 * bank.area_um2, bank.access_ns)
    assert deep.read_pj == pytest.approx(bank.read_pj + 3 * bank.idle_pj)


def test_a_table_of_macros_as_a_spreadsheet_saves_it(tmp_path):
    header = "Name;Width;Words;Area (µm²);Read (pJ);Write (pJ);Idle (pJ);Leakage (nW);Access (ns)"
    (tmp_path / "rams.csv").write_text(f"Our macros\n\n{header}\nsmall;8;64;900;1,5;2;0;3;0,5\n", encoding="utf-8")
    assert load_macros(tmp_path / "rams.csv").of_shape(64, 8) == (64, 8, 900, 1.5, 2, 0, 3, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "lists no RAM macros"),
        (HEADER + "64,8,1,1,1,1,1,1\n", "no macro of 32 words of 8 bits"),
        (HEADER + "32,8,1,1,1,1,1,1\n32,8,2,1,1,1,1,1\n", "two different costs"),
        (HEADER + "32,8,1,-1,1,1,1,1\n", "line 2: read_pj must be a number from 0"),
        (HEADER.replace("read_pj", "read_nj") + "32,8,1,1,1,1,1,1\n", "no column read_pj"),
    ],
)
def test_a_table_of_macros_that_will_not_do(tmp_path, text, message):
    (tmp_path / "rams.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_macros(tmp_path / "rams.csv").of_shape(32, 8)
