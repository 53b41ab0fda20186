# Algorithm 1 as a ten-class reader of single digits.
preset: word
image: {width: 28}
classes: 10
