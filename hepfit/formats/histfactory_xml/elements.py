"""Parse HistFactory's XML, rejecting any element or attribute that its schema lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from xml.parsers import expat

from hepfit.errors import InputError
from hepfit.files import FilePath, format_path, read_bytes
from hepfit.validation import parse_float, validate_choice

MAX_BYTES = 2**26
MAX_ELEMENT_COUNT = 500_000

_SOURCE_ATTRIBUTES = ("InputFile", "HistoPath", "HistoName")
_VARIATION_ATTRIBUTES = (
    "HistoFileHigh",
    "HistoFileLow",
    "HistoPathHigh",
    "HistoPathLow",
    "HistoNameHigh",
    "HistoNameLow",
)
_ATTRIBUTES_BY_TAG = {
    "Combination": ("OutputFilePrefix", "Mode"),
    "Function": ("Name", "Expression", "Dependents"),
    "Input": (),
    "Measurement": ("Name", "Lumi", "LumiRelErr", "BinLow", "BinHigh", "Mode", "ExportOnly"),
    "POI": (),
    "ParamSetting": ("Const", "Val"),
    "ConstraintTerm": ("Type", "RelativeUncertainty"),
    "Asimov": ("Name", "FixParams"),
    "Channel": ("Name", *_SOURCE_ATTRIBUTES),
    "Data": ("Name", *_SOURCE_ATTRIBUTES),
    "StatErrorConfig": ("RelErrorThreshold", "ConstraintType"),
    "Sample": ("Name", "NormalizeByTheory", *_SOURCE_ATTRIBUTES),
    "StatError": ("Activate", *_SOURCE_ATTRIBUTES),
    "HistoSys": ("Name", *_VARIATION_ATTRIBUTES),
    "OverallSys": ("Name", "High", "Low"),
    "ShapeSys": ("Name", "ConstraintType", *_SOURCE_ATTRIBUTES),
    "NormFactor": ("Name", "Val", "High", "Low", "Const"),
    "ShapeFactor": ("Name", "Const", *_SOURCE_ATTRIBUTES),
}
_CHILDREN_BY_TAG = {
    "Combination": ("Function", "Input", "Measurement"),
    "Measurement": ("POI", "ParamSetting", "ConstraintTerm", "Asimov"),
    "Channel": ("Data", "StatErrorConfig", "Sample"),
    "Sample": ("StatError", "HistoSys", "OverallSys", "ShapeSys", "NormFactor", "ShapeFactor"),
}


@dataclass
class XmlElement:
    """An element, with its file and line as `location`.

    The methods that read an attribute raise if it is missing and `default` is None.
    """

    tag: str
    attributes: dict[str, str]
    location: str
    children: list[XmlElement] = field(default_factory=list)
    text_fragments: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The required attribute Name."""
        return self.get_attribute("Name")

    @property
    def text(self) -> str:
        """The character data."""
        return "".join(self.text_fragments)

    @property
    def listed_names(self) -> list[str]:
        """The names in the text, which whitespace or backslashes separate."""
        return self.text.replace("\\", " ").split()

    def find_children(self, tag: str) -> list[XmlElement]:
        """Return the direct children with this tag."""
        return [child for child in self.children if child.tag == tag]

    def get_attribute(self, key: str, default: str | None = None) -> str:
        """Return an attribute without surrounding whitespace."""
        value = self.attributes.get(key, default)
        if value is None:
            raise InputError(f"{self.location}: {self.tag} needs the attribute {key}")
        return value.strip()

    def parse_float(self, key: str, default: float | None = None) -> float:
        """Parse an attribute as a finite number."""
        if key not in self.attributes and default is not None:
            return default
        return parse_float(self.get_attribute(key), f"{self.location}, {key}")

    def parse_choice(self, key: str, choices: Sequence[str], default: str | None = None) -> str:
        """Return an attribute in lower case, which must be among `choices`."""
        value = self.get_attribute(key, default).lower()
        return validate_choice(value, key, choices, self.location)

    def parse_flag(self, key: str, *, default: bool) -> bool:
        """Parse an attribute as true or false, in any letter case."""
        return self.parse_choice(key, ("true", "false"), str(default)) == "true"


def read_root_element(path: FilePath, expected_tag: str) -> XmlElement:
    """Parse a file and return its document element."""
    content = bytes(read_bytes(path, MAX_BYTES)).lstrip()
    file_name = format_path(path)
    try:
        return _TreeBuilder(file_name, expected_tag).parse_document(content)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{file_name} is not valid XML: {error}") from None


class _TreeBuilder:
    """Validates elements while Expat parses them. Without a handler Expat fetches nothing."""

    def __init__(self, file_name: str, root_tag: str) -> None:
        self._file_name = file_name
        self._root_tag = root_tag
        self._document = XmlElement("", {}, file_name)
        self._stack = [self._document]
        self._element_count = 0
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._open_element
        self._parser.EndElementHandler = self._close_element
        self._parser.CharacterDataHandler = self._add_text
        self._parser.EntityDeclHandler = self._reject_entity
        self._parser.SkippedEntityHandler = self._reject_entity

    def parse_document(self, content: bytes) -> XmlElement:
        self._parser.Parse(content, True)
        return self._document.children[0]

    def _open_element(self, tag: str, attributes: dict[str, str]) -> None:
        location = f"{self._file_name}, line {self._parser.CurrentLineNumber}"
        self._element_count += 1
        if self._element_count > MAX_ELEMENT_COUNT:
            raise InputError(
                f"{self._file_name} is over the limit of {MAX_ELEMENT_COUNT:,} elements"
            )
        parent = self._stack[-1]
        if parent is not self._document:
            validate_choice(tag, "element", _CHILDREN_BY_TAG.get(parent.tag, ()), location)
        elif tag == "Channel" and self._root_tag == "Combination":
            raise InputError(
                f"{location}: expected the top-level file with the Combination, got a Channel file"
            )
        else:
            validate_choice(tag, "element", [self._root_tag], location)
        for key in attributes:
            validate_choice(key, f"attribute of {tag}", _ATTRIBUTES_BY_TAG[tag], location)
        element = XmlElement(tag, attributes, location)
        parent.children.append(element)
        self._stack.append(element)

    def _close_element(self, _tag: str) -> None:
        self._stack.pop()

    def _add_text(self, text: str) -> None:
        element = self._stack[-1]
        if element.tag not in _CHILDREN_BY_TAG:
            element.text_fragments.append(text)
        # An element whose < is missing would be ignored as text. Only a path can contain =.
        if "=" in text and element.tag != "Input":
            raise InputError(
                f"{element.location}: {element.tag} has the unexpected text {text.strip()!r:.60}"
            )

    def _reject_entity(self, name: str, *_: object) -> None:
        raise InputError(
            f"{self._file_name} uses the entity {name}; entities are not expanded, so replace it "
            "by its text"
        )
