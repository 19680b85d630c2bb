"""Reading the text, XML and YAML files that hold labels. Nothing in them is run, fetched or expanded."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import yaml
from defusedxml import DefusedXmlException, ElementTree

from bench.runtime.files import read_bytes
from darkbench_adapters.errors import InputError

MAX_TEXT_BYTES = 256 << 20  # a list of a million long paths
MAX_XML_BYTES = 4 << 20  # about ten thousand objects in one image
MAX_YAML_BYTES = 1 << 20
MAX_DEPTH = 16  # of nesting; VOC's files have 5 levels, and YOLO's 3


class Line(NamedTuple):
    """One line of a text file, without the space around it."""

    file: Path
    number: int
    text: str

    def error(self, cause: str) -> InputError:
        """Return an error that names the line and shows its start."""
        return InputError(f"{self.file}, line {self.number} ({self.text[:60]!r}): {cause}.")

    def numbers(self, fields: Sequence[str]) -> list[float]:
        """Return some of the line's fields as finite numbers."""
        values = finite_numbers(fields)
        if values is None:
            raise self.error("expected numbers with a decimal point, and spaces between them")
        return values


def finite_numbers(fields: Sequence[str]) -> list[float] | None:
    """Return the fields as numbers, or None unless all are finite numbers."""
    try:
        values = list(map(float, fields))
    except ValueError:
        return None
    return values if math.isfinite(sum(values)) else None


def _read_text(file: Path, limit: int) -> str:
    try:
        return read_bytes(file, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file}: it is not UTF-8 text. Save it as UTF-8.") from None


def read_lines(file: Path) -> Iterator[Line]:
    """Yield the lines of a text file that are not empty."""
    for number, text in enumerate(_read_text(file, MAX_TEXT_BYTES).splitlines(), start=1):
        if text := text.strip():
            yield Line(file, number, text)


def _too_deep(file: Path) -> InputError:
    return InputError(f"{file}: it is nested more than {MAX_DEPTH} levels deep, which no label file is.")


def read_xml(file: Path) -> Element:
    """Return the root of an XML file. One that declares entities, or is nested too deeply, is refused."""
    content = read_bytes(file, MAX_XML_BYTES)
    try:
        root = ElementTree.fromstring(content.lstrip())
    except DefusedXmlException:
        raise InputError(f"{file}: it declares XML entities, which are never expanded. Remove its DOCTYPE.") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:  # the last two are for unknown encodings
        raise InputError(f"{file}: not valid XML ({error}).") from None
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise _too_deep(file)
    return root


def _check_yaml_shape(file: Path, text: str) -> None:
    """Refuse deep nesting, and an alias of a list or a mapping, by which a small file can stand for a huge one."""
    depth = 0
    collections = set()
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
            collections.add(event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.AliasEvent) and event.anchor in collections:
            raise InputError(f"{file}: the alias *{event.anchor} repeats a list or a mapping. Write it out.")
        if depth > MAX_DEPTH:
            raise _too_deep(file)


def read_yaml(file: Path) -> Any:
    """Return a YAML file as lists, dictionaries and text. No tag is obeyed, and a class named `no` stays text."""
    text = _read_text(file, MAX_YAML_BYTES)
    try:
        _check_yaml_shape(file, text)
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('"<unicode string>", ', "").split())
        raise InputError(f"{file}: not valid YAML ({cause}).") from None
