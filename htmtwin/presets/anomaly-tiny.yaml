# For tests: numbers and the time of day, boosting, and an alarm that is soon armed.
encoder: {kind: number, buckets: 6, width: 3, time_bits: 5, time_width: 2}
pooler: {columns: 12, active: 4, areas: 2, bits: 3, connected: -2, increment: 2, boost: 20}
memory: {segments: 3, synapses: 3, activation: 2, matching: 1, bits: 3, initial: 2, connected: 3}
alarm: {short_steps: 2, long_steps: 8, deviations: 0.75, quiet_steps: 2, warm_up: 3, range_percent: 5}
