# For tests: eight symbols through a learning pooler, into columns whose three segments are soon evicted.
preset: sequence
encoder: {buckets: 8, width: 4}
pooler: {columns: 24, active: 3, bits: 3, connected: -1}
memory: {cells: 4, segments: 3, synapses: 3, activation: 3, matching: 3, bits: 3, initial: 5, connected: 2, increment: 3}
