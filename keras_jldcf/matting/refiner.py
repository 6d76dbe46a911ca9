"""The learned refiner, run on tiles. `recipes/matting/` trains it and writes its LiteRT file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from keras_jldcf.matting.tiles import Tile, cover_mask
from keras_rgbd.parallel import thread_map

MODEL_PATH = Path(__file__).with_name("refiner.tflite")
TILE_SIZE = 192  # the file's input size
# In pixels. The first pass finds the outline, and needs more context than one that sharpens it.
FIRST_PASS_MARGIN, LATER_PASS_MARGIN = 24, 12
SATURATION = 0.03  # an output this close to 0 or 1 is exactly transparent or opaque

_idle_interpreters: list[Any] = []


def refine_matte(
    pixels: np.ndarray, matte: np.ndarray, band: np.ndarray, is_first_pass: bool, num_threads: int
) -> np.ndarray:
    """Return a copy of `matte` that follows the edges of uint8 (H, W, 3) `pixels`.

    Args:
        matte: uint8 (H, W). A saliency map if `is_first_pass`, else an enlarged result of this function.
        band: uint8 (H, W), the weight of the network's output. Where it is 0, `matte` is kept.
    """
    size, margin = TILE_SIZE, FIRST_PASS_MARGIN if is_first_pass else LATER_PASS_MARGIN
    # Each tile fades out over its margin, so that no seam shows where neighbours disagree.
    ramp = np.interp(np.arange(size), [margin // 3, margin, size - 1 - margin, size - 1 - margin // 3], [0, 1, 1, 0])
    fade = (np.outer(ramp, ramp) / 255).astype(np.float32)

    def predict_tile(tile: Tile) -> tuple[Tile, np.ndarray]:
        pass_flag = np.full((size, size), 0 if is_first_pass else 255, np.uint8)
        inputs = np.dstack([tile.extract(pixels), tile.extract(matte), pass_flag]) / np.float32(127.5) - 1
        with _borrow_interpreter() as interpreter:
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], inputs[None])
            interpreter.invoke()
            alpha = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0, ..., 0]
        return tile, cv2.convertScaleAbs(np.maximum(alpha - SATURATION, 0), alpha=255 / (1 - 2 * SATURATION))

    refined = matte.copy()
    for tile, alpha in thread_map(predict_tile, cover_mask(band, size, margin), num_threads):
        view, weight = tile.get_image_view(refined), tile.remove_padding(fade, matte) * tile.get_image_view(band)
        view[:] = cv2.blendLinear(tile.remove_padding(alpha, matte), view, weight, 1 - weight)
    return refined


@contextmanager
def _borrow_interpreter() -> Iterator[Any]:
    """Yield a single-threaded interpreter. Tiles are too small to divide between threads."""
    from ai_edge_litert.interpreter import Interpreter

    try:
        interpreter = _idle_interpreters.pop()
    except IndexError:
        interpreter = Interpreter(model_content=MODEL_PATH.read_bytes(), num_threads=1)
        interpreter.allocate_tensors()
    yield interpreter
    _idle_interpreters.append(interpreter)
