"""Someone's own RTL: the real design inside a wrapper that tampers with its ports."""

from htmtwin.hdl.export import verilog_text
from htmtwin.hdl.top import build_interface


def tampered_verilog(design, path, overrides=(), extra=""):
    """`overrides` give a port another expression; `real_<port>` is the design's output and `cycle` counts clocks."""
    overrides, ports = dict(overrides), build_interface(design).ports
    outputs = [port for port in ports if not port.is_input]
    declarations = ", ".join(f"{'input' if p.is_input else 'output'} [{p.width - 1}:0] {p.name}" for p in ports)
    links = ", ".join(f".{p.name}({overrides.get(p.name, p.name) if p.is_input else f'real_{p.name}'})" for p in ports)
    lines = [
        f"module htm_top({declarations});",
        "integer cycle = 0; always @(posedge clk) cycle <= cycle + 1;",
        *(f"wire [{p.width - 1}:0] real_{p.name};" for p in outputs),
        extra,
        *(f"assign {p.name} = {overrides.get(p.name, f'real_{p.name}')};" for p in outputs),
        f"inner_htm_top inner({links});",
        "endmodule",
    ]
    path.write_text("\n".join(lines) + "\n" + verilog_text(design, name="inner"))
    return path
