import asyncio
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.vm import keys, vnc


@pytest.mark.parametrize(
    ("names", "codes"),
    [
        (["Control", "S"], ["ctrl", "s"]),
        (["ctrl+shift+Page_Down"], ["ctrl", "shift", "pgdn"]),
        (["ctrl++"], ["ctrl", "shift", "equal"]),
        (["cmd", "ArrowUp"], ["meta_l", "up"]),
        (["Return", " ", "-", "F12"], ["ret", "spc", "minus", "f12"]),
    ],
)
def test_a_key_has_many_names(names, codes):
    assert keys.codes_of(names) == codes


@pytest.mark.parametrize("name", ["", "hyper", "f13", "é"])
def test_an_unknown_key_is_refused(name):
    with pytest.raises(ValueError, match="there is no key"):
        keys.codes_of([name])


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"])))
def test_no_chord_leaves_a_key_down(text):
    for by_number in (keys.by_number_on_our_desktop, keys.by_number_on_windows):
        for chord in keys.chords_for(text, by_number):
            down, up = ([key.code for key in chord if key.is_down == d] for d in (True, False))
            assert sorted(down) == sorted(up)


def test_windows_is_given_each_half_of_a_surrogate_pair():
    chords = keys.chords_for("😀", keys.by_number_on_windows)
    pressed = [" ".join(key.code for key in chord if key.is_down) for chord in chords]
    assert pressed == ["alt kp_add d kp_8 kp_3 d", "alt kp_add d e kp_0 kp_0"]


def test_a_line_end_is_one_key_and_a_control_character_is_none():
    assert keys.chords_for("\r\n", keys.by_number_on_linux) == [keys.chord("ret")]
    with pytest.raises(ValueError, match="cannot be typed"):
        keys.chords_for("a\x1b", keys.by_number_on_linux)


class Trickle:
    write = write_eof = None

    def __init__(self, data, size):
        self._pieces = (data[at : at + size] for at in range(0, len(data), size))

    async def read(self):
        return next(self._pieces, b"")


def passed_on(data, size=1000):
    async def read():
        watcher, whole = vnc.Watcher(Trickle(data, size)), b""
        while piece := await watcher.read():
            whole += piece
        return whole

    return asyncio.run(read())


HELLO = b"RFB 003.008\n\1\1"
LOOKING = [b"\0" * 20, struct.pack(">BxHii", 2, 2, 0, -258), b"\3" + b"\4" * 9]
TOUCHING = [
    *(b"\4\1\0\0\0\0\0q", b"\5\1\0\3\0\3", b"\6\0\0\0\0\0\0\2hi", b"\xfa\0\1\4"),
    *(
        b"\6\0\0\0\xff\xff\xff\xfc\3\3\3\3",
        b"\xff\0\0\1" + b"\3" * 8,
        b"\xfb\0\1\1\1\1\1\0" + b"\3" * 16,
    ),
]


@given(st.lists(st.sampled_from(LOOKING + TOUCHING)), st.integers(1, 40))
def test_a_watcher_passes_on_only_what_asks_for_pictures(messages, size):
    wanted = b"".join(each for each in messages if each in LOOKING)
    assert passed_on(HELLO + b"".join(messages), size) == HELLO + wanted


@pytest.mark.parametrize("data", [HELLO + b"\x63", b"RFB 003.005\n", HELLO + b"\6\0\0\0\x7f\0\0\0"])
def test_a_watcher_that_is_not_understood_is_cut_off(data):
    with pytest.raises(ConnectionResetError):
        passed_on(data)
