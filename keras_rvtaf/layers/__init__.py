"""RVTAF's layers. Feature maps are (B, H, W, C); equation numbers are the paper's."""

from keras_rvtaf.layers.aspp import DeepASPP
from keras_rvtaf.layers.fusion import AFM, FUSIONS, SEAFM, SECFM, SFF
from keras_rvtaf.layers.head import DepthHead
from keras_rvtaf.layers.residual import RB, SRB
from keras_rvtaf.layers.upconv import Upconv
from keras_rvtaf.layers.vit import PatchViT

__all__ = ["AFM", "FUSIONS", "RB", "SEAFM", "SECFM", "SFF", "SRB", "DeepASPP", "DepthHead", "PatchViT", "Upconv"]
