"""The built-in recipes, by the name of a scale."""

from bench.runtime.scales import SCALES
from darkbench_adapters import registry
from darkbench_adapters.detection.recipes import VARIANTS, with_variant
from darkbench_adapters.method import RecipeOptions


def recipe_at(name, scale, class_names=(), variant=None, *, head_layers=None):
    size = SCALES[scale].models
    recipe = registry.METHODS[name].make(RecipeOptions(size, lambda: class_names, head_layers))
    return with_variant(recipe, VARIANTS[variant], size) if variant else recipe
