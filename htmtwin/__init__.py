"""One HTM recognizer as a golden model, Verilog and memristive circuits, shown to agree."""
