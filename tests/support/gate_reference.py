"""A netlist of the made-up library in Icarus, as a second opinion on what toggles in it."""

import re
import subprocess

import numpy as np
from liberty import FUNCTIONS

from htmtwin import tools
from htmtwin.hdl.synth.standard_cells import macros_of

# Pins are looked at just after the clock rises, before the flip-flops move.
BENCH = """
module tb;
  reg clk = 0, rst = 1;
  integer sent = 0, packets = 0;
  reg [{width}:1] beats [0:{beats}];
  wire ready, valid, last;
  wire offering = !rst && sent < {beats};
  {wires}
  assign {{{fields}}} = rst ? 0 : beats[sent < {beats} ? sent : sent - 1];
  htm_top dut(.clk(clk), .rst(rst), .s_axis_tvalid(offering), .s_axis_tready(ready), {connections},
    .m_axis_tvalid(valid), .m_axis_tlast(last), .m_axis_tready(1'b1), .m_ctrl_tready(1'b1), .s_ctrl_tvalid(1'b0),
    .s_ctrl_tdata(0), .s_ctrl_tdest(0), .s_ctrl_tuser(0));
  always #5 clk = !clk;
  initial begin $readmemb("beats.txt", beats); #20 rst = 0; end
  always @(posedge clk) if (!rst) begin
    #1 $display("pins %b", {{{pins}}});
    if (packets == {frames}) $finish;
    sent <= #1 sent + (offering && ready); packets <= packets + (valid && last);
  end
endmodule
module htm_clock_gate(input clk, input en, output gated);
  reg open = 0;
  always @* if (!clk) open = en;
  assign gated = clk && open;
endmodule
module DFF(input CK, D, output reg Q); initial Q = 0; always @(posedge CK) Q <= #2 D; endmodule
"""


def read_cells(folder):
    """Each instance's cell, name, and the text of what is on each pin."""
    found = re.findall(r"(?ms)^  (\w+) (\S+) +\((.*?)^  \);", (folder / "gates.v").read_text())
    return [(cell, name, dict(re.findall(r"\.(\w+)\((.*)\)", pins))) for cell, name, pins in found]


def run_in_icarus(folder, verilog, core, batch):
    """Reset, then play frames. Gives each instance's cell, and each of its one-bit pins at every clock and one more."""
    fields, columns, cells = core.channels[0].fields, core.beats(batch)["s_axis"], read_cells(folder)
    bits = np.hstack([np.unpackbits(columns[name], 1, width, "little")[:, ::-1] for name, width in fields.items()])
    np.savetxt(folder / "beats.txt", bits, "%d", "")
    watched = [(cell, name, [pin for pin in pins if not pin.endswith(("addr", "data"))]) for cell, name, pins in cells]
    text = BENCH.format(
        width=bits.shape[1],
        beats=len(bits),
        frames=len(batch),
        wires="".join(f"wire [{width}:1] {name};" for name, width in fields.items()),
        fields=", ".join(fields),
        connections=", ".join(f".s_axis_{name}({name})" for name in fields),
        pins=",\n".join(f"dut.{name} .{pin}" for _, name, pins in watched for pin in pins),
    )
    for cell, (inputs, function) in FUNCTIONS.items():
        text += f"module {cell}(input {', '.join(inputs)}, output Y); assign Y = {function}; endmodule\n"
    for ram in macros_of(verilog):
        text += ram.verilog(power_up=True, preloaded=False).replace("read_word <=", "read_word <= #2")
    (folder / "tb.v").write_text(text)
    icarus = tools.require(tools.ICARUS).path
    subprocess.run([icarus, "-g2012", "-s", "tb", "tb.v", "gates.v"], cwd=folder, check=True, capture_output=True)
    printed = subprocess.check_output([icarus.with_name("vvp"), "-n", "a.out"], cwd=folder, text=True)
    waves = iter(np.array([list(map(int, line)) for line in re.findall(r"pins (\w+)", printed)]).T)
    return [(cell, {pin: next(waves) for pin in pins}) for cell, _, pins in watched]
