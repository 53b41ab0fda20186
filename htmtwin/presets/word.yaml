# Algorithm 1 on ten-digit words. This seed connects three of the four synapses.
image: {height: 28, width: 280, bits: 8}
classes: 1
pooler: {kind: block, n: 2, m: 2, inhibition: max, sets: 1, gamma: 0.5, seed: 1}
memory: {delta: 1, sigma: 0, bits: 16}
