"""Pictures that a model is shown: screenshots, mock-ups and the image files of a project."""

import base64
import io

from greenline.record import Record

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
# Providers scale larger pictures down to about this size themselves.
_LONGEST_SIDE = 1568
_MOST_PIXELS = 1_150_000
_LARGEST_PNG = 300_000  # bytes; a photograph is sent as JPEG, which is far smaller
# Claude counts a token for 750 pixels, GPT up to one for 400, and Gemini about 1,100 for a picture of any size.
_PIXELS_IN_A_TOKEN = 400
_TOKENS_FOR_ANY_SIZE = 1200


class Picture(Record):
    media_type: str
    data: str  # base64
    width: int
    height: int

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"

    @property
    def most_tokens(self) -> int:
        """The tokens that a cap holds back for this picture, until the provider has counted it."""
        return _TOKENS_FOR_ANY_SIZE + self.width * self.height // _PIXELS_IN_A_TOKEN


def is_picture(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def scaled(file: bytes) -> Picture:
    """Turns the bytes of an image file into a picture that every provider takes. Raises ValueError if they are none."""
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(file), formats=_FORMATS) as opened:
            image = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("it is damaged, too large, or no picture") from None
    shrink = min(1, _LONGEST_SIDE / max(image.size), (_MOST_PIXELS / (image.width * image.height)) ** 0.5)
    size = max(1, int(image.width * shrink)), max(1, int(image.height * shrink))
    # Providers disagree on the colour of transparent pixels.
    flat = Image.alpha_composite(Image.new("RGBA", size, "white"), image.resize(size)).convert("RGB")

    def saved_as(kind: str) -> bytes:
        flat.save(buffer := io.BytesIO(), kind)
        return buffer.getvalue()

    kind, data = "png", saved_as("png")
    if len(data) > _LARGEST_PNG:
        kind, data = "jpeg", saved_as("jpeg")
    return Picture(media_type=f"image/{kind}", data=base64.b64encode(data).decode(), width=size[0], height=size[1])
