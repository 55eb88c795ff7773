"""`autounattend.xml`, with which Windows installs itself and then the guest agent."""

from xml.etree.ElementTree import SubElement, fromstring, register_namespace, tostring

from appliance import shipped
from appliance.documents import read_text

FILE = "autounattend.xml"

_UNATTEND = "urn:schemas-microsoft-com:unattend"
_NAMES = {"": _UNATTEND}


def answer_file(edition: str, product_key: str | None) -> str:
    """`edition` is an image of the media, by its number or its name."""
    register_namespace("", _UNATTEND)
    register_namespace("wcm", "http://schemas.microsoft.com/WMIConfig/2002/State")
    answers = fromstring(read_text(shipped.IMAGES / "windows" / FILE))
    (choice,) = answers.iterfind(".//InstallFrom/MetaData", _NAMES)
    by = "/IMAGE/INDEX" if edition.isdecimal() else "/IMAGE/NAME"
    for tag, text in (("Key", by), ("Value", edition)):
        SubElement(choice, f"{{{_UNATTEND}}}{tag}").text = text
    (key,) = answers.iterfind(".//UserData/ProductKey/Key", _NAMES)
    key.text = product_key
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(answers, encoding="unicode")}'
