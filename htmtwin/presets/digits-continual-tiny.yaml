# For tests: `digits-tiny` with a counting memory whose classes are soon full.
preset: digits-tiny
memory: {kind: counting, bits: 5, capacity: 24, penalty: 4, margin: 200}
training: {epochs: 1, distortion: 0}
