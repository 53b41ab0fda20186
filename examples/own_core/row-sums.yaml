kind: row-sums
image: {height: 14, width: 14, bits: 4}
classes: 10
