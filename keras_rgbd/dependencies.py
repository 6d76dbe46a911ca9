"""What to install when a light installation, or one without an extra, lacks a library."""

_EXTRAS = {
    "jax": "jax",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "starlette": "app",
    "tf2onnx": "onnx",
    "uvicorn": "app",
}


def describe_missing_module(module_name: str | None) -> str:
    """Return one line that names the module and the command that installs it."""
    package = (module_name or "a library").partition(".")[0]
    target = f'".[{_EXTRAS[package]}]"' if package in _EXTRAS else "."
    return (
        f"This needs {package}, which is not installed: in the keras-rgbd directory, run `pip install {target}` or "
        f"`uv tool install --python 3.14 {target}`"
    )
