"""Telling a plug-in class that a method which looks like a hook is not one, and so would never be called."""

import ast
import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

# The methods that the harness calls, the required one first.
HOOKS = {
    "synthesizer": ("darken", "draw", "check", "measure", "adapt"),
    "segmenter": ("segment", "losses"),
    "detector": ("detect", "losses"),
    "enhancer": ("enhance", "losses"),
}
# The class attributes that it reads.
_SETTINGS = {
    "synthesizer": ("depends",),
    "segmenter": ("depends", "mixed_precision"),
    "detector": ("depends", "mixed_precision"),
    "enhancer": ("depends", "mixed_precision", "window"),
}
# What other frameworks, or our other roles, would call. Written in lower case, without underscores.
_FOREIGN_HOOKS = frozenset({
    "fit", "partialfit", "train", "learn", "finetune", "calibrate", "estimate", "measure", "adapt",
    "trainstep", "trainingstep", "trainonbatch", "validationstep", "teststep", "predictstep",
    "loss", "losses", "computeloss", "computelosses", "getloss", "lossfn", "criterion",
    "configureoptimizers", "setup", "prepare", "initialise", "initialize", "augment", "preprocess", "postprocess",
})  # fmt: skip


def closest_hook(name: str, hooks: Iterable[str]) -> str | None:
    """Return the hook of which the name looks like a misspelling, if there is one."""
    matches = get_close_matches(name.lower(), list(hooks), n=1, cutoff=0.75)
    return matches[0] if matches else None


def stray_hook(plugin: type, role: str, files: Sequence[Path]) -> str | None:
    """Return a message about the first name in the class that looks like a hook but is none, if there is one.

    `files` hold the plug-in's source. A name that this source uses is a helper, and one that a library's base class
    has is that library's, so neither is reported.
    """
    for name in _user_defined_names(plugin, files):
        if name in HOOKS[role] or name in _SETTINGS[role]:
            continue
        is_method = callable(getattr(plugin, name, None))
        expected = HOOKS[role] if is_method else _SETTINGS[role]
        intended = closest_hook(name, [hook for hook in expected if not hasattr(plugin, hook)])
        is_foreign = is_method and name.lower().replace("_", "") in _FOREIGN_HOOKS
        if (intended or is_foreign) and not any(_uses(ast.parse(file.read_bytes()), name) for file in files):
            hint = f" Did you mean `{intended}`?" if intended else ""
            noun = "hooks" if is_method else "settings"
            return (
                f"`{name}` is not one of the {role}'s {noun}, so it would be ignored.{hint} "
                f"Its {noun} are: {', '.join(expected)}. If it is only for your own use, name it `_{name}`."
            )
    return None


def _user_defined_names(plugin: type, files: Sequence[Path]) -> list[str]:
    """Return the public names that the user's classes define, less those that override a library's."""
    sources = {file.resolve() for file in files}
    defined: list[str] = []
    inherited: set[str] = set()
    for base in plugin.__mro__:
        file = getattr(sys.modules.get(base.__module__), "__file__", None)
        if file and Path(file).resolve() in sources:
            defined.extend(vars(base))
        else:
            inherited.update(vars(base))
    return [name for name in defined if not name.startswith("_") and name not in inherited]


def _uses(node: ast.AST, name: str) -> bool:
    """Return whether the code reads an attribute of that name, outside the method of that name."""
    if isinstance(node, ast.FunctionDef) and node.name == name:
        return False
    if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Load):
        return True
    return any(_uses(child, name) for child in ast.iter_child_nodes(node))
