# Finds anomalies in a sensor's readings. It has 81,920 distal synapses.
encoder: {kind: number, buckets: 100, width: 11, time_bits: 36, time_width: 9}
pooler: {columns: 512, active: 16, areas: 4, thinning: 4, increment: 2}
memory: {cells: 2, segments: 10, synapses: 16, activation: 3, matching: 2, initial: 4, increment: 3}
