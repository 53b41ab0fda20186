# Small, with blocks cut by both edges, lanes that straddle blocks, several classes and counters that saturate.
image: {height: 9, width: 9, bits: 4}
classes: 3
pooler: {kind: block, n: 2, m: 2, inhibition: max, sets: 2, seed: 1}
memory: {delta: 1, sigma: 0, bits: 3}
hardware: {lanes: 3}
