"""Glyphs as users would scan and save them."""

import numpy as np
from PIL import Image, ImageFilter

ORIENTATION = 0x0112


def enlarged(glyph, factor):
    size = round(glyph.shape[1] * factor), round(glyph.shape[0] * factor)
    return np.asarray(Image.fromarray(glyph).resize(size, Image.Resampling.BICUBIC))


def fine_pen(glyph, factor=8):
    """The glyph's centre line, three pixels wide on a large image."""
    from skimage.morphology import skeletonize

    line = Image.fromarray(skeletonize(enlarged(glyph, factor) > 100) * np.uint8(255))
    return np.asarray(line.filter(ImageFilter.MaxFilter(3)))


def on_paper(ink, generator, grain=6):
    """Bright ink as a scan: off centre on grey, unevenly lit, grainy paper, with dust in the margins."""
    margins = generator.integers(len(ink) // 4, 3 * len(ink) // 2, (2, 2))
    cover = np.pad(ink / 255, margins)
    for y, x in zip(*(generator.integers(0, side, 5) for side in cover.shape), strict=True):
        cover[y, x] = 1
    y, x = np.mgrid[-1 : 1 : cover.shape[0] * 1j, -1 : 1 : cover.shape[1] * 1j]
    light = 1 + generator.uniform(-0.1, 0.1) * x + generator.uniform(-0.1, 0.1) * y - 0.05 * (x * x + y * y)
    paper, pen = generator.uniform(160, 220), generator.uniform(20, 90)
    scan = (paper + (pen - paper) * cover) * light + generator.normal(0, grain, cover.shape)
    return np.clip(scan, 0, 255).astype(np.uint8)


def _inked(glyph, colour, paper):
    cover = glyph[..., None] / 255
    return Image.fromarray(np.rint(np.array(paper) * (1 - cover) + np.array(colour) * cover).astype(np.uint8))


def _transparent(glyph, colour):
    return Image.fromarray(np.dstack([np.full((*glyph.shape, 3), colour, dtype=np.uint8), glyph]))


def _in_clear_margin(glyph):
    opaque = np.dstack([255 - glyph, np.full_like(glyph, 255)])
    return Image.fromarray(np.pad(opaque, ((9, 9), (9, 9), (0, 0))))


def _turned(glyph, orientation):
    undo = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270}[orientation]
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return Image.fromarray(255 - glyph).transpose(undo), {"exif": exif}


# File name → the image, or the image and its options for saving. These lose nothing of the glyph.
LOSSLESS = {
    "light on dark.png": Image.fromarray,
    "dark on light.png": lambda glyph: Image.fromarray(255 - glyph),
    "grey.bmp": lambda glyph: Image.fromarray(255 - glyph),
    "rgb.BMP": lambda glyph: Image.fromarray(255 - glyph).convert("RGB"),
    "lzw.tif": lambda glyph: (Image.fromarray(255 - glyph), {"compression": "tiff_lzw"}),
    "cmyk.tiff": lambda glyph: Image.fromarray(255 - glyph).convert("CMYK"),
    "palette.png": lambda glyph: Image.fromarray(255 - glyph).convert("P"),
    "16-bit.png": lambda glyph: Image.fromarray((255 - glyph).astype(np.uint16) * 257),
    "16-bit.tif": lambda glyph: Image.fromarray((glyph.astype(np.uint16) * 257).astype(">u2")),
    "float.tif": lambda glyph: Image.fromarray(1 - glyph.astype(np.float32) / 255),
    "opaque alpha.png": lambda glyph: Image.fromarray(255 - glyph).convert("RGBA"),
    "black on clear.png": lambda glyph: _transparent(glyph, 0),
    "white on clear.png": lambda glyph: _transparent(glyph, 255),
    "blue on clear.png": lambda glyph: _transparent(glyph, (20, 40, 200)),
    "white keyed out.png": lambda glyph: (Image.fromarray(255 - glyph), {"transparency": 255}),
    "exif 6.png": lambda glyph: _turned(glyph, 6),
    "exif 8.tif": lambda glyph: _turned(glyph, 8),
}
LOSSY = {
    "photo.JPG": lambda glyph: Image.fromarray(255 - glyph).convert("RGB"),
    "large.jpeg": lambda glyph: Image.fromarray(255 - enlarged(glyph, 7)),
    "exif 3.jpg": lambda glyph: _turned(enlarged(glyph, 3), 3),
    "exif 6.jpg": lambda glyph: _turned(enlarged(glyph, 3), 6),
    "blue on cream.png": lambda glyph: _inked(glyph, (20, 40, 160), (250, 240, 210)),
    "chalk.png": lambda glyph: _inked(glyph, (240, 240, 230), (30, 70, 50)),
    "pencil.png": lambda glyph: _inked(glyph, (170,) * 3, (235,) * 3),
    "12-bit.png": lambda glyph: Image.fromarray((255 - glyph).astype(np.uint16) * 16),
    "one bit.tif": lambda glyph: (Image.fromarray(enlarged(glyph, 4) < 128), {"compression": "group4"}),
    "blocky.png": lambda glyph: Image.fromarray(np.kron(255 - glyph, np.ones((5, 5), dtype=np.uint8))),
    "larger.png": lambda glyph: Image.fromarray(255 - enlarged(glyph, 2.3)),
    "margins.png": lambda glyph: Image.fromarray(255 - np.pad(glyph, ((5, 90), (200, 30)))),
    "clear margin.png": _in_clear_margin,
}


def save_as(glyph, name, folder):
    """Save a glyph in one of the ways above."""
    made = (LOSSLESS | LOSSY)[name](glyph)
    image, options = made if isinstance(made, tuple) else (made, {})
    folder.mkdir(parents=True, exist_ok=True)
    image.save(folder / name, **options)
    return folder / name
