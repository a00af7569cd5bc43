"""Opens image files as a viewer shows them."""

import warnings
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from qoemon.errors import UserError

# Room for 8K video and for a 50-megapixel photo.
MAX_PIXELS = 8192 * 8192


class NotAnImageError(UserError):
    """The file is in no image format, so it may be a video."""


def open_picture(path: Path) -> Image.Image:
    """The image in RGB, upright, and on white where it is transparent."""
    try:
        # Pillow warns of sizes that are refused below, and of odd metadata that does no harm.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if image.format == "MPEG":  # Pillow knows this video format, but cannot decode it
                raise UnidentifiedImageError
            if image.width * image.height > MAX_PIXELS:
                raise too_large(path)
            return _to_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError as error:
        raise NotAnImageError(f"{path}: not an image") from error
    except Image.DecompressionBombError as error:
        raise too_large(path) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def too_large(path: Path) -> UserError:
    return UserError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels")


def as_frame(picture: Image.Image) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
