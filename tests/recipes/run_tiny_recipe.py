"""`python -m recipes.presets` with backbones of four narrow, random blocks, and small batches."""

from dataclasses import replace

from keras_rgbd.backbones import dinov2
from recipes.presets import __main__, configs, packaging
from recipes.presets.training import models

if __name__ == "__main__":
    dinov2.VARIANTS.update(dict.fromkeys(dinov2.VARIANTS, (64, 4)))
    models.load_pretrained = packaging.load_pretrained = lambda *_: None
    for name, config in configs.CONFIGS.items():
        arguments = config.arguments | {"width" if config.task == "depth" else "k": 4}
        configs.CONFIGS[name] = replace(config, arguments=arguments, batches=[(28, 4)])
    __main__.main()
