"""Trained weights that ship in the packages, and finding the model that a user names."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_rgbd.errors import UserError
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd.registry.run_directory import RUN_METADATA_FILENAME, get_best_checkpoint_path


@dataclass(frozen=True)
class Preset:
    """One set of weights: NAME.safetensors, described by NAME.json beside it.

    Attributes:
        arguments: the builder's keyword arguments.
        backbone: the pretrained backbone whose weights the file omits, if any.
        precision: the precision of the LiteRT graphs that predict by default.
    """

    weights: Path
    sha256: str
    arguments: dict[str, Any]
    metadata: ModelMetadata
    backbone: str | None
    precision: str
    data: str
    licence: str
    scores: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Preset:
        fields = json.loads(path.read_text(encoding="utf-8"))
        metadata, licence = ModelMetadata.from_dict(fields.pop("card")), fields.pop("terms")
        return cls(weights=path.with_suffix(".safetensors"), metadata=metadata, licence=licence, **fields)

    @property
    def name(self) -> str:
        return self.weights.stem

    @property
    def graphs_path(self) -> Path:
        """The file of its prebuilt LiteRT graphs, which may not exist."""
        return self.weights.parent / "graphs" / self.weights.name

    @property
    def fingerprint(self) -> str:
        """A digest of the fields that determine its graphs."""
        fields = [self.sha256, self.arguments, self.metadata.to_dict(), self.backbone, self.precision]
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class ModelRegistry:
    """One of the two model packages, as the shared code sees it."""

    task: str
    package: str
    directory: Path

    @property
    def preset_names(self) -> list[str]:
        return sorted(path.stem for path in self.directory.glob("*.json"))

    def list_presets(self) -> list[Preset]:
        return [Preset.read(self.directory / f"{name}.json") for name in self.preset_names]

    def resolve_model(self, source: str | Path) -> Preset | Path:
        """Return the preset, the .keras file (a run directory's best checkpoint) or the export that `source` names."""
        if isinstance(source, str) and source in self.preset_names:
            return Preset.read(self.directory / f"{source}.json")
        path = Path(source).expanduser()
        if not path.exists():
            raise UserError(
                f"{source}: no such model. Pass a preset ({', '.join(self.preset_names)}), a run directory, a .keras "
                "file or an export"
            )
        return get_best_checkpoint_path(path) if (path / RUN_METADATA_FILENAME).exists() else path

    def check_task(self, metadata: ModelMetadata, source: object) -> None:
        if metadata.task != self.task:
            raise UserError(f"{source} is a {metadata.task} model, and a {self.task} model is needed here")
