"""An SVG must parse, and hold no script and no reference to anything outside itself."""

import re
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, fromstring

from greenline.actors.roles.typed import Invalid

_SVG = "{http://www.w3.org/2000/svg}"
_ACTIVE = {"script", "foreignobject", "handler", "listener", "iframe", "embed", "object", "audio", "video"}
_LINKS = {"href", "src", "base"}
# A backslash begins a CSS escape, which could spell any of the others.
_OUTSIDE = re.compile(r"""url\((?!\s*['"]?#)|@import|image-set\(|src\(|javascript:|\\""", re.I)


def check_svg(text: str) -> None:
    """Raises Invalid."""
    try:
        root = fromstring(text.strip().encode(), forbid_dtd=True)
    except DefusedXmlException:
        raise Invalid("an SVG may have no DOCTYPE or entity") from None
    except (ParseError, ValueError, LookupError) as error:
        raise Invalid(f"the SVG does not parse: {error}") from None
    if root.tag != f"{_SVG}svg":
        raise Invalid('the root must be <svg xmlns="http://www.w3.org/2000/svg">')
    if re.search(r"<\?(?!xml\s)", text):
        raise Invalid("an SVG may have no processing instruction")
    for element in root.iter():
        _check_element(element)


def _check_element(element: Element) -> None:
    tag = _local(element.tag)
    if tag in _ACTIVE or not element.tag.startswith(_SVG):
        raise Invalid(f"an SVG may not hold <{tag}>")
    if tag == "style" and _OUTSIDE.search("".join(element.itertext())):
        raise Invalid("its <style> refers to something outside the file")
    for key, value in element.attrib.items():
        name = _local(key)
        animated = _local(value) if name == "attributename" else ""
        if name.startswith("on") or animated.startswith("on") or animated in _LINKS:
            raise Invalid(f"`{name}` of <{tag}> is a script, or changes a link")
        if _OUTSIDE.search(value) or (name in _LINKS and not value.startswith("#")):
            raise Invalid(f"`{name}` of <{tag}> refers to something outside the file")


def _local(name: str) -> str:
    return re.split("[}:]", name)[-1].strip().lower()
