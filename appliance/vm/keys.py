"""From the names of keys, and from text, to the keys of a US keyboard as QEMU calls them."""

import re
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Key(NamedTuple):
    code: str
    is_down: bool


Chord = list[Key]
"""It leaves no key down."""

_UNSHIFTED = {"`": "grave_accent", "-": "minus", "=": "equal", "[": "bracket_left"}
_UNSHIFTED |= {"]": "bracket_right", "\\": "backslash", ";": "semicolon", "'": "apostrophe"}
_UNSHIFTED |= {",": "comma", ".": "dot", "/": "slash", " ": "spc", "\n": "ret", "\t": "tab"}
_UNSHIFTED |= {each: each for each in string.ascii_lowercase + string.digits}
_SHIFTED = dict(zip('~!@#$%^&*()_+{}|:"<>?', "`1234567890-=[]\\;',./", strict=True))
_SHIFTED |= {letter.upper(): letter for letter in string.ascii_lowercase}

_ALIASES = {
    "ctrl": "ctrl control ctl controll ctrll",
    "shift": "shift shiftl",
    "alt": "alt option altl",
    "alt_r": "altgr altr",
    "meta_l": "cmd command meta super win windows superl metal",
    "ret": "enter return",
    "esc": "esc escape",
    "tab": "tab",
    "spc": "space spacebar",
    "backspace": "backspace",
    "delete": "delete del",
    "insert": "insert ins",
    "home": "home",
    "end": "end",
    "pgup": "pageup pgup prior",
    "pgdn": "pagedown pgdn next",
    "caps_lock": "capslock",
    "num_lock": "numlock",
    "print": "print printscreen",
    "compose": "menu contextmenu",
    **{arrow: f"{arrow} arrow{arrow} {arrow}arrow" for arrow in ("up", "down", "left", "right")},
    **{f"f{number}": f"f{number}" for number in range(1, 13)},
}
_NAMED = {name: [code] for code, names in _ALIASES.items() for name in names.split()}
_NAMED |= {code.replace("_", ""): [code] for code in _UNSHIFTED.values()}
_NAMED |= {"plus": ["shift", "equal"], "period": ["dot"]}
_UNTYPABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def codes_of(names: Sequence[str]) -> list[str]:
    """A name may be several, as `ctrl+s` is. Raises ValueError for one that no key has."""
    each = (part for name in names for part in re.split(r"(?<=\w)\+(?=.)", name, flags=re.DOTALL))
    return list(dict.fromkeys(code for name in each for code in _named(name)))


def _named(name: str) -> list[str]:
    plain = re.sub(r"[ _-]", "", name.lower())
    if codes := _of_character(name.lower()) or _NAMED.get(plain):
        return codes
    raise ValueError(f"there is no key {name!a:.40}; to enter a character, use type")


def _of_character(character: str) -> list[str] | None:
    if character in _SHIFTED:
        return ["shift", _UNSHIFTED[_SHIFTED[character]]]
    return [_UNSHIFTED[character]] if character in _UNSHIFTED else None


def chord(*codes: str) -> Chord:
    return [*(Key(code, True) for code in codes), *(Key(code, False) for code in codes[::-1])]


def chords_for(text: str, by_number: Callable[[str], list[Chord]]) -> list[Chord]:
    """Raises ValueError for a character that no keyboard can enter."""
    text = re.sub("\r\n?", "\n", text)
    if found := _UNTYPABLE.search(text):
        raise ValueError(f"{found[0]!a} cannot be typed; to press a key, use key")
    chords: list[Chord] = []
    for character in text:
        own = _of_character(character)
        chords += [chord(*own)] if own else by_number(character)
    return chords


def by_number_on_linux(character: str) -> list[Chord]:
    """As GTK and IBus take it. It is one chord, since any other key would break it off."""
    keys = [chord("ctrl", "shift", "u"), *map(chord, f"{ord(character):x}"), chord("spc")]
    return [[key for each in keys for key in each]]


def by_number_on_our_desktop(character: str) -> list[Chord]:
    """The first key is for the compose table of ale-desktop, through which Qt and X take it too."""
    return [chord("calculator") + each for each in by_number_on_linux(character)]


def by_number_on_windows(character: str) -> list[Chord]:
    """With Alt held and the keypad, as EnableHexNumpad allows: one UTF-16 unit at a time."""

    def unit(digits: str) -> Chord:
        codes = ["kp_add", *(f"kp_{d}" if d.isdecimal() else d for d in digits)]
        return [
            Key("alt", True),
            *(key for code in codes for key in chord(code)),
            Key("alt", False),
        ]

    return [unit(digits) for digits in character.encode("utf-16-be").hex(" ", 2).split()]
