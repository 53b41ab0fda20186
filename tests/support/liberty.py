"""A made-up standard-cell library, just large enough to map a design to."""

AREAS = {"INV": 1, "BUF": 2, "NAND": 3, "NOR": 4, "DFF": 100}
FUNCTIONS = {"INV": ("A", "!A"), "BUF": ("A", "A"), "NAND": ("AB", "!(A&B)"), "NOR": ("AB", "!(A|B)")}
VOLTS, PIN_PF, LEAKAGE_NW = 2, 0.01, 1000  # only a flip-flop leaks
# Inside a cell, for a rising and a falling edge. Those of an output grow by LOAD_PJ for each pF that it drives.
OUTPUT_PJ, CLOCK_PJ, DATA_PJ, LOAD_PJ = (0.02, 0.04), (0.05, 0.15), (0.03, 0.07), 1

HEADER = """
delay_model : table_lookup; time_unit : "1ns"; voltage_unit : "1V"; current_unit : "1mA"; leakage_power_unit : "1nW";
pulling_resistance_unit : "1kohm"; capacitive_load_unit (1, pf); nom_voltage : 2;
input_threshold_pct_rise : 50; input_threshold_pct_fall : 50;
output_threshold_pct_rise : 50; output_threshold_pct_fall : 50;
slew_lower_threshold_pct_rise : 20; slew_lower_threshold_pct_fall : 20;
slew_upper_threshold_pct_rise : 80; slew_upper_threshold_pct_fall : 80;
lu_table_template (delay) {
  variable_1 : input_net_transition; variable_2 : total_output_net_capacitance; index_1 ("0, 1"); index_2 ("0, 1");
}
power_lut_template (energy) {
  variable_1 : total_output_net_capacitance; variable_2 : input_transition_time; index_1 ("0, 1"); index_2 ("0, 1");
}
"""
DELAYS = "".join(
    f'{table} (delay) {{ index_1 ("0, 1"); index_2 ("0, 1"); values ("0.1, 1", "0.1, 1"); }}\n'
    for table in ("cell_rise", "cell_fall", "rise_transition", "fall_transition")
)
INPUT = f"direction : input; capacitance : {PIN_PF};"


def energy(edges, related=""):
    tables = (
        f'{edge}_power (energy) {{ values ("{pj}, {pj}", "{pj + slope}, {pj + slope}"); }}'
        for edge, pj in zip(("rise", "fall"), edges, strict=True)
        for slope in [LOAD_PJ * bool(related)]
    )
    return f"""internal_power () {{ {related and f'related_pin : "{related}";'} {" ".join(tables)} }}\n"""


FLIP_FLOP = f"""cell (DFF) {{ area : {AREAS["DFF"]}; cell_leakage_power : {LEAKAGE_NW};
  ff (IQ, IQN) {{ next_state : "D"; clocked_on : "CK"; }}
  pin (CK) {{ {INPUT} clock : true; {energy(CLOCK_PJ)} }}
  pin (D) {{ {INPUT} {energy(DATA_PJ)} timing () {{ related_pin : "CK"; timing_type : setup_rising;
    rise_constraint (scalar) {{ values ("0.1"); }} fall_constraint (scalar) {{ values ("0.1"); }} }} }}
  pin (Q) {{ direction : output; function : "IQ"; timing () {{ related_pin : "CK"; timing_type : rising_edge;
    {DELAYS} }} {energy(OUTPUT_PJ, "CK")} }}
}}
"""


def gate(name):
    inputs, function = FUNCTIONS[name]
    sense = "positive_unate" if name == "BUF" else "negative_unate"
    pins = "".join(f"pin ({pin}) {{ {INPUT} }}\n" for pin in inputs)
    arcs = "".join(f'timing () {{ related_pin : "{pin}"; timing_sense : {sense};\n{DELAYS} }}\n' for pin in inputs)
    arcs += "".join(energy(OUTPUT_PJ, pin) for pin in inputs)
    output = f'pin (Y) {{ direction : output; function : "{function}";\n{arcs} }}'
    return f"cell ({name}) {{ area : {AREAS[name]};\n{pins}{output}\n}}\n"


LIBRARY = f"library (made_up) {{{HEADER}{''.join(map(gate, FUNCTIONS))}{FLIP_FLOP}}}\n"
