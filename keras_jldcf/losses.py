"""The loss of the final map and of the coarse maps that provide the global guidance."""

from typing import Any

import keras
from keras import ops

_EPSILON = 1e-7
_PIXEL_AXES = (1, 2, 3)


def _resize_mask(mask: Any, prediction: Any) -> Any:
    """Resize `mask` (B, H, W, 1) to `prediction` (B, h, w, 1). Each pixel is the fraction that the mask covers."""
    (height, width), (rows, columns) = mask.shape[1:3], prediction.shape[1:3]
    if None not in (height, width, rows, columns):
        if (height, width) == (rows, columns):
            return mask
        if height % rows == width % columns == 0:
            return ops.mean(ops.reshape(mask, (-1, rows, height // rows, columns, width // columns, 1)), axis=(2, 4))
    return ops.image.resize(mask, ops.shape(prediction)[1:3], antialias=True, data_format="channels_last")


@keras.saving.register_keras_serializable("keras_jldcf")
class SaliencyLoss(keras.losses.Loss):
    """Cross-entropy, averaged over each image's pixels, plus `iou` times the soft IoU loss.

    The prediction is (B, h, w, 1) probabilities. The mask is (B, H, W, 1) in 0..1, and is resized to the prediction's
    size. The paper sums over pixels and weighs each coarse map by 256, its ratio of areas: so with means, the final
    and the coarse maps weigh the same.
    """

    def __init__(self, iou: float = 0.0, name: str = "saliency_loss", dtype: str = "float32", **kwargs: Any) -> None:
        super().__init__(name=name, dtype=dtype, **kwargs)
        self.iou = iou

    def call(self, y_true: Any, y_pred: Any) -> Any:
        mask = _resize_mask(ops.expand_dims(y_true, -1) if len(y_true.shape) == 3 else y_true, y_pred)
        # An offset and not a clip, so that a pixel that is confidently wrong keeps its gradient.
        log_foreground = ops.log(y_pred + _EPSILON)
        log_background = ops.log(ops.maximum(1 - y_pred, 0.0) + _EPSILON)
        loss = -ops.mean(mask * log_foreground + (1 - mask) * log_background, axis=_PIXEL_AXES)
        if not self.iou:
            return loss
        overlap = ops.sum(mask * y_pred, axis=_PIXEL_AXES)
        union = ops.sum(mask + y_pred, axis=_PIXEL_AXES) - overlap
        return loss + self.iou * (1 - (overlap + 1) / (union + 1))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "iou": self.iou}
