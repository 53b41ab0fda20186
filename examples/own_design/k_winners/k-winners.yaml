# Single digits, with the three strongest columns of every 2×2 block active.
kind: k-winners
image: {height: 28, width: 28}
classes: 10
pooler: {weights: [[1, 1], [1, 1]], m: 2, k: 3}
