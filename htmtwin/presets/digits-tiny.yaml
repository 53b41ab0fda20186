# For tests: two levels, overlapping windows, a codebook that soon freezes and counters that saturate.
image: {height: 10, width: 10, bits: 4}
classes: 3
pooler:
  kind: coincidence
  patch: 3
  branches: [3, 2]
  novelty: [2, 1]
  bits: 3
  adapt_every: 3
  freeze_after: 4
  window: 4
  stride: 2
  border: 1
memory: {bits: 3, margin: 60}
training: {epochs: 3}
hardware: {lanes: 5}
