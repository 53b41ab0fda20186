"""Many variants of one Verilog file in a single build. The number in variant.hex chooses one at the start."""

import re

CHOICE = 'reg [15:0] choice [0:0]; initial $readmemh("variant.hex", choice); wire [15:0] variant = choice[0];'


def with_variants(text, variants):
    """A variant maps `module.signal` to what that is assigned in place of `_`, its usual value. Number 0 is none."""
    modules = {found[1]: found[0] for found in re.finditer(r"(?ms)^module (\w+).*?^endmodule", text)}
    changed = {}
    for number, variant in enumerate(variants, start=1):
        for target, expression in variant.items():
            module, signal = target.split(".")
            body = changed.get(module) or modules[module].replace(");\n", f");\n{CHOICE}\n", 1)
            (found,) = re.finditer(rf"(?m)^( *assign {signal} = | *{signal} <= )(.*);$", body)
            usual = re.sub(r"^(variant == \d+ \? \(.*\) : )+", "", found[2])
            value = re.sub(r"\b_\b", lambda _, usual=usual: f"({usual})", expression)
            changed[module] = body.replace(found[0], f"{found[1]}variant == {number} ? ({value}) : {found[2]};")
    for module, body in changed.items():
        text = text.replace(modules[module], body)
    return text


def choose(folder, number):
    (folder / "variant.hex").write_text(f"{number:x}\n")
