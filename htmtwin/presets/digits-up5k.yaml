# A tighter frame, a flat codebook of a few coincidences and windows that do not overlap, to fit an iCE40 UP5K.
preset: digits
image: {height: 24, width: 24}
preprocess: {fill: 0.84}
pooler: {branches: [9], novelty: [7], window: 3, stride: 3, border: 0}
memory: {margin: 100}
hardware: {lanes: 6}
