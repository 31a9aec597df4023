"""Rows of captioned photos, for the results of the filters."""

import base64
import io
from html import escape

import numpy as np
from PIL import Image


def photos(captioned):
    """Return HTML for a dict of arrays with values from 0 to 255. A NaN is black."""
    return f'<div class="photos">{"".join(map(figure, captioned, captioned.values()))}</div>'


def figure(caption, values):
    pixels = np.nan_to_num(values).round().clip(0, 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=90)
    address = "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
    return f'<div><img src="{address}" alt="{escape(caption)}">{escape(caption)}</div>'
