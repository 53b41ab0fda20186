# `digits` with a memory that does not forget. Its codebook freezes early, since a later change would spoil the counts.
preset: digits
pooler: {novelty: [4, 0], adapt_every: 1, freeze_after: 20}
memory: {kind: counting, margin: 3000}
training: {epochs: 1, distortion: 0}
