# `digits-continual` behind the normaliser of `digits-raw`.
preset: digits-continual
image: {height: 64, width: 64, bits: 8}
normaliser: {height: 28, width: 28, bits: 4, spread: 0.225, aspect: half, deskew: true}
hardware: {lanes: 16}
