# The paper's circuit: ten weight sets, and inhibition by the block's mean.
preset: word
pooler: {inhibition: mean, sets: 10}
