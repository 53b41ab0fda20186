# The paper's circuit: ten weight sets, inhibition by the block's mean, and a memory cell of eight levels.
preset: word
pooler: {inhibition: mean, sets: 10}
memory: {bits: 3}
