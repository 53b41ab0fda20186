# Few coincidences and windows that do not overlap, so that it fits an iCE40 UP5K.
preset: digits
pooler: {branches: [6, 3], novelty: [7, 4], window: 4, stride: 4}
memory: {margin: 100}
hardware: {lanes: 7}
