# Small enough to simulate whole in ngspice, with inhibition blocks of four, two and one columns.
preset: tiny
pooler: {inhibition: mean, sets: 10}
