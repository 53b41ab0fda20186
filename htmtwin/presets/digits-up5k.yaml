# Few coincidences and windows that do not overlap, so that it fits an iCE40 UP5K.
preset: digits
pooler: {branches: [8, 4], window: 6, stride: 6}
memory: {margin: 100}
hardware: {lanes: 7}
