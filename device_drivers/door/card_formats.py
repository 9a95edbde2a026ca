"""Encodes a credential number as the card data that an access control panel expects."""

from typing import Literal, NamedTuple

from crossvein import InputError

CardFormat = Literal["wiegand26", "wiegand34", "wiegand37", "raw32", "raw64"]


class _BitLayout(NamedTuple):
    facility_bits: int
    number_bits: int
    has_parity: bool


_LAYOUTS: dict[CardFormat, _BitLayout] = {
    "wiegand26": _BitLayout(8, 16, True),  # H10301
    "wiegand34": _BitLayout(16, 16, True),  # H10306
    "wiegand37": _BitLayout(16, 19, True),  # H10304
    "raw32": _BitLayout(0, 32, False),
    "raw64": _BitLayout(0, 64, False),
}


def get_max_facility_code(card_format: CardFormat) -> int:
    """Return the greatest facility code that `card_format` can carry."""
    return (1 << _LAYOUTS[card_format].facility_bits) - 1


def encode_card(card_format: CardFormat, facility_code: int, number: int) -> tuple[bytes, int]:
    """Return the card data, most significant bit first and padded on the right, and its length in bits.

    Raises `InputError` if `number` does not fit: truncating it would report another person's credential.
    """
    layout = _LAYOUTS[card_format]
    if not 0 <= number < 1 << layout.number_bits:
        raise InputError(f"a credential number in {card_format} is from 0 to {(1 << layout.number_bits) - 1}")
    data_bit_count = layout.facility_bits + layout.number_bits
    bits = f"{facility_code << layout.number_bits | number:0{data_bit_count}b}"
    if layout.has_parity:
        # Even parity over the first half leads, and odd parity over the second half trails. With an odd
        # number of data bits, both halves include the middle bit.
        half_length = (data_bit_count + 1) // 2
        bits = f"{bits[:half_length].count('1') % 2}{bits}{1 - bits[-half_length:].count('1') % 2}"
    byte_count = (len(bits) + 7) // 8
    return int(bits.ljust(8 * byte_count, "0"), 2).to_bytes(byte_count), len(bits)
