# SkyWater's continuous models (Apache-2.0), from the `sky130` wheel. The `_mm` sections have the foundry's mismatch.
version: 1
description: SkyWater's sky130, with its 1.8 V and 5 V transistors
package: sky130
library: src/sky130_fd_pr/combined_models/continuous/sky130.lib.spice
corners: {typical: tt_mm, slow: ss_mm, fast: ff_mm, sf: sf_mm, fs: fs_mm}
nmos: {name: sky130_fd_pr__nfet_01v8, min_length_um: 0.15, min_width_um: 0.42}
pmos: {name: sky130_fd_pr__pfet_01v8, min_length_um: 0.15, min_width_um: 0.42}
thick_nmos: {name: sky130_fd_pr__nfet_g5v0d10v5, min_length_um: 0.5, min_width_um: 0.42}
thick_pmos: {name: sky130_fd_pr__pfet_g5v0d10v5, min_length_um: 0.5, min_width_um: 0.42}
# The usual thresholds, near 0.7 V and 1 V, would starve the comparators at a low supply.
analog_nmos: {name: sky130_fd_pr__nfet_01v8_lvt, min_length_um: 0.15, min_width_um: 0.42}
# This one may be 0.35 µm long, but then has too little gain to cancel its own mismatch.
analog_pmos: {name: sky130_fd_pr__pfet_01v8_lvt, min_length_um: 0.8, min_width_um: 0.42}
supply_v: 1.8
max_gate_v: 5.0
diffusion_um: 0.29
