# `tiny` at two words a row, so that every slot of a word holds a column somewhere and no logic is dead. For `mutate`.
preset: tiny
image: {width: 21}
