"""Finding the characters in a scan or a photo.

1. `ink`: ink is what is darker than the paper on both sides of it, or lighter in the case of chalk.
2. `ruling`, `boxes`: printed lines are removed, and a stroke that crosses one is kept whole.
3. `marks`: each connected area that stands out from the grain is a mark. One that is pale, cut by the image's side or
   near a shadow is a character only if it has the size of one and reads as one.
4. `layout`: broken strokes and dots join their character, and characters are chained along the page's slant.
5. `naming`: each character gets the training data's stroke width. If the model is unsure, two other widths vote.
6. `reading`: a page that reads badly is also read level, sideways and upside down, and the most legible reading wins.
7. `leftovers`: ink that is in no character joins a line, or lowers the confidence.

A small image of one character skips the cutting, so that it gives the same frame as it would in training.
"""
