"""The declaration of a method. Built-in methods, plug-ins, commands and results files all have one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from darkbench_adapters.sizes import ModelSize

if TYPE_CHECKING:
    from darkbench_adapters.protocols import Recipe

# The built-in roles. Each role of a model belongs to one task, and an extension's task may bring another.
SYNTHESIZER = "synthesizer"
ESTIMATOR = "estimator"
SEGMENTER = "segmenter"
DETECTOR = "detector"
ENHANCER = "enhancer"

SAVED_SETTINGS = "darkbench.json"  # the file that makes a folder a saved model


class RecipeOptions(NamedTuple):
    """What a recipe is wanted for. A method takes what concerns it."""

    size: ModelSize
    class_names: Callable[[], tuple[str, ...]] = tuple  # a function, since asking may mean generating the data
    head_layers: int | None = None  # of the ELVIS head, if not the recipe's
    usual_recipe: Callable[[], Recipe[Any]] | None = None  # the task's, for a method with no schedule of its own


class Method(NamedTuple):
    """A synthesizer or a model that users can name."""

    name: str
    role: str
    summary: str
    make: Callable[..., Any]  # make() gives a Synthesizer; for any other role, make(RecipeOptions) gives a Recipe
    citation: str = ""
    licence: str = ""  # of the code, and of any weights that it downloads
    size: ModelSize | None = None  # if it comes in one size only, and so serves only the scales of that size
    learns: bool = True  # whether its recipe has a training
    published: Callable[[RecipeOptions], Recipe[Any]] | None = None  # a model that learns, as its authors released it
    checkpoints: tuple[str, ...] = ()  # the names under which --weights takes files for it
    knows_coco: bool = False  # it answers with COCO's classes, which must be mapped onto the data's
    is_results_file: bool = False  # it answers for one test set only
    saved_classes: tuple[str, ...] | None = None  # of a model that is a saved folder
