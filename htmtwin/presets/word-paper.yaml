# The paper gives no parameters. These were chosen, on training digits, to fit its Table 1.
preset: word
pooler: {n: 4, m: 2, seed: 4}
