import pytest

from crossvein import InputError
from device_drivers.door.card_formats import encode_card


@pytest.mark.parametrize(
    ("card_format", "facility_code", "number", "expected_bits"),
    [
        ("wiegand26", 0, 0, "0 00000000 0000000000000000 1"),
        ("wiegand26", 1, 1, "1 00000001 0000000000000001 0"),
        ("wiegand26", 21, 15890, "1 00010101 0011111000010010 0"),
        ("wiegand34", 1, 3, "1 0000000000000001 0000000000000011 1"),
        # The 18th data bit is covered by both parity bits.
        ("wiegand37", 0, 1 << 17, "1 0000000000000000 0100000000000000000 0"),
        ("raw32", 0, 0x80000001, "1" + "0" * 30 + "1"),
    ],
)
def test_card_has_the_expected_bits(card_format, facility_code, number, expected_bits):
    data, bit_count = encode_card(card_format, facility_code, number)
    assert "".join(f"{byte:08b}" for byte in data)[:bit_count] == expected_bits.replace(" ", "")


@pytest.mark.parametrize("number", [-1, 65536])
def test_number_outside_the_format_is_rejected(number):
    with pytest.raises(InputError, match="from 0 to 65535"):
        encode_card("wiegand26", 1, number)
