"""Draws what people share from their screens: text, charts and tables, in flat colours."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Size = tuple[int, int]
Box = tuple[int, int, int, int]
Colour = tuple[int, ...]

_LETTERS = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 20)


def slide(size: Size, rng: np.random.Generator) -> Image.Image:
    """Lines of text on a light or dark ground, usually above a chart."""
    dark = rng.random() < 0.3

    def plain(light: bool, spread: int) -> Colour:
        tint = rng.integers(0, spread, 3) * (rng.random() < 0.6)
        return tuple(int(level) for level in (255 - tint if light else tint))

    picture = Image.new("RGB", size, plain(not dark, 50))
    draw, (width, height) = ImageDraw.Draw(picture), size
    bottom = height
    if rng.random() < 0.7:
        bottom = int(height * rng.uniform(0.05, 0.55))
        left, right, margin = (int(each) for each in rng.integers(0, width // 8, 3))
        chart = (_bars, _bars, _lines, _pie, _table, _tiles)[rng.integers(6)]
        chart(draw, (left, bottom, width - right, height - margin // 2), plain(dark, 110), rng)
    top, usual = int(rng.integers(60)), np.exp(rng.uniform(np.log(14), np.log(100)))
    while top < bottom:
        points = int(usual * rng.uniform(0.8, 1.3))
        _write(draw, (int(rng.integers(width // 4)), top), 70, points, plain(dark, 110), rng)
        top += int(points * rng.uniform(1.2, 3))
    return picture


def _write(
    draw: ImageDraw.ImageDraw,
    at: Size,
    most: int,
    points: int,
    ink: Colour,
    rng: np.random.Generator,
) -> None:
    text, bold = "".join(rng.choice(_LETTERS, rng.integers(2, most))), rng.random() < 0.25
    draw.text(at, text, ink, ImageFont.load_default(points), stroke_width=bold * (points // 30))


def _palette(count: int, rng: np.random.Generator) -> list[Colour]:
    """Unrelated colours, or a ramp between two."""
    colours = rng.integers(20, 250, (count + 1, 3))
    ramp = np.linspace(colours[0], colours[1], count).astype(int)
    return [tuple(each) for each in (ramp if rng.random() < 0.5 else colours[:count]).tolist()]


def _heights(count: int, rng: np.random.Generator) -> list[float]:
    """From 0 to 1, wandering."""
    walk = rng.normal(0, rng.uniform(0.03, 0.3), count).cumsum() + rng.uniform(0.3, 0.8)
    return [float(each) for each in np.abs((walk + 1) % 2 - 1)]


def _bars(draw: ImageDraw.ImageDraw, box: Box, ink: Colour, rng: np.random.Generator) -> None:
    (left, top, right, bottom), count = box, int(3 * 14 ** rng.random())
    step, filled = (right - left) / count, rng.uniform(0.5, 1)
    for bar, (colour, share) in enumerate(
        zip(_palette(count, rng), _heights(count, rng), strict=True)
    ):
        start = left + bar * step
        draw.rectangle(
            (start, bottom - share * (bottom - top), start + filled * step, bottom), colour
        )
    if rng.random() < 0.5:
        draw.line([(left, top), (left, bottom), (right, bottom)], ink, 2)


def _lines(draw: ImageDraw.ImageDraw, box: Box, ink: Colour, rng: np.random.Generator) -> None:
    (left, top, right, bottom), count = box, int(rng.integers(6, 80))
    for level in np.linspace(top, bottom, rng.integers(2, 9)).tolist():
        draw.line([(left, level), (right, level)], ink)
        _write(draw, (left, int(level) - 20), 6, 16, ink, rng)
    across = np.linspace(left, right, count).tolist()
    for colour in _palette(int(rng.integers(1, 5)), rng):
        down = [bottom - share * (bottom - top) for share in _heights(count, rng)]
        draw.line(list(zip(across, down, strict=True)), colour, int(rng.integers(2, 7)))


def _pie(draw: ImageDraw.ImageDraw, box: Box, ink: Colour, rng: np.random.Generator) -> None:
    (left, top, right, bottom), count = box, int(rng.integers(2, 9))
    side = min(right - left, bottom - top)
    angles = [0.0, *np.sort(rng.uniform(0, 360, count - 1)).tolist(), 360.0]
    for part, colour in enumerate(_palette(count, rng)):
        draw.pieslice((left, top, left + side, top + side), angles[part], angles[part + 1], colour)
        _write(draw, (left + side + 30, top + 40 * part), 20, 26, ink, rng)


def _table(draw: ImageDraw.ImageDraw, box: Box, ink: Colour, rng: np.random.Generator) -> None:
    (left, top, right, bottom), points = box, int(rng.integers(13, 30))
    wide, high = int(rng.integers(5, 12)) * points, 2 * points
    for y in range(top, bottom - high, high):
        for x in range(left, right - wide, wide):
            fill = _palette(1, rng)[0] if rng.random() < 0.1 else None
            draw.rectangle((x, y, x + wide, y + high), fill, (150, 150, 150))
            _write(draw, (x + 6, y + points // 3), 9, points, ink, rng)


def _tiles(draw: ImageDraw.ImageDraw, box: Box, ink: Colour, rng: np.random.Generator) -> None:
    """Labelled shapes, as in a diagram."""
    left, top, right, bottom = box
    for colour in _palette(int(rng.integers(2, 10)), rng):
        x, y = int(rng.integers(left, right)), int(rng.integers(top, bottom))
        shape = draw.ellipse if rng.random() < 0.3 else draw.rectangle
        shape((x, y, x + int(rng.integers(40, 400)), y + int(rng.integers(40, 300))), colour)
        _write(draw, (x + 12, y + 12), 12, 24, ink, rng)
