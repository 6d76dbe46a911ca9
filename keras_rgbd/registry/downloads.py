"""Pretrained backbones' weight files, from huggingface.co."""

from pathlib import Path
from typing import Any, NamedTuple

from keras_rgbd.errors import UserError
from keras_rgbd.registry.cache import CACHE_ENVIRONMENT_VARIABLE, compute_sha256, get_cache_override

WEIGHTS_FILENAME = "model.safetensors"
_TRANSIENT_STATUS_CODES = {408, 429, 500, 502, 503, 504}


class BackboneSource(NamedTuple):
    """A hub repository, its commit, and the SHA-256 of the weight file at that commit. None is unpinned."""

    repository: str
    revision: str | None = None
    sha256: str | None = None


BACKBONE_SOURCES = {
    "dinov2_small": BackboneSource(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "dinov2_base": BackboneSource(
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    "dinov2_large": BackboneSource(
        "facebook/dinov2-large",
        "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
        "399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23",
    ),
    "mobilenetv3": BackboneSource(
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
    ),
    "vgg16": BackboneSource(
        "timm/vgg16.tv_in1k",
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
    "resnet50": BackboneSource(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "resnet101": BackboneSource("timm/resnet101.a1_in1k"),
}


def download_backbone_weights(backbone: str) -> Path:
    """Return the backbone's verified weight file. The network is used only if the cache has no valid copy."""
    import huggingface_hub

    repository, revision, expected_sha256 = BACKBONE_SOURCES[backbone]
    cache_override = get_cache_override()
    location: dict[str, Any] = {"repo_id": repository, "filename": WEIGHTS_FILENAME, "revision": revision}
    cache_directory = cache_override and cache_override / "hub"

    def is_valid(path: str) -> bool:
        return expected_sha256 is None or compute_sha256(Path(path)) == expected_sha256

    cached_path = huggingface_hub.try_to_load_from_cache(**location, cache_dir=cache_directory)
    if isinstance(cached_path, str) and is_valid(cached_path):
        return Path(cached_path)

    is_corrupt = isinstance(cached_path, str)
    huggingface_hub.logging.set_verbosity_error()
    try:
        _check_hub_is_reachable(huggingface_hub.hf_hub_url(**location))
        path = huggingface_hub.hf_hub_download(**location, cache_dir=cache_directory, force_download=is_corrupt)
    except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
        state = "is corrupt in the cache" if is_corrupt else "isn't in the cache"
        raise UserError(
            f"{repository} {state} and can't be fetched from huggingface.co ({type(error).__name__}): run the "
            f"`download` command once with a network, or point {CACHE_ENVIRONMENT_VARIABLE} at a filled cache"
        ) from error
    if not is_valid(path):  # it stays, as other programs share the hub's cache, and the next call replaces it
        raise UserError(f"{repository} arrived corrupt (its SHA-256 is wrong): try again")
    return Path(path)


def _check_hub_is_reachable(url: str) -> None:
    """Raise at once with no network, where a download would retry for half a minute. Retry a transient HTTP status."""
    from huggingface_hub import constants, get_hf_file_metadata
    from huggingface_hub.errors import HfHubHTTPError

    try:
        get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except HfHubHTTPError as error:
        if error.response.status_code not in _TRANSIENT_STATUS_CODES:
            raise
        get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT, retry_on_errors=True)
