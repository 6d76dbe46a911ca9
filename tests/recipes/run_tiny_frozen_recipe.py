"""`python -m recipes.presets.frozen` on four views of each pool, with `indoor-mobile` as its own teacher."""

from dataclasses import replace

from recipes.presets.frozen import __main__, configs

if __name__ == "__main__":
    __main__.TEACHER_PRESET = name = "indoor-mobile"
    configs.POOLS.update({pool: (None, count and 4) for pool, (_, count) in configs.POOLS.items()})
    bottleneck = replace(configs.CONFIGS["indoor"].bottleneck, batch_size=2)
    configs.CONFIGS[name] = replace(configs.CONFIGS[name], bottleneck=bottleneck)
    __main__.main()
